# Our settings. docs/mujoco.md says which have been run at length.
family: cheetah-dir
episodes: 20
learner:
  learning_rate: 1e-3
  discount: 0.98
  target_rate: 0.01
  temperature: 0.1
replay:
  environments: 8
  rollout_steps: 2
  updates_per_rollout: 8
  warm_up_steps: 20000
  rows_per_task: 128
  buffer_rows: 300000
