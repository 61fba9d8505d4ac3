# Our settings. docs/mujoco.md says which have been run at length.
family: hopper-params
task_count: 40
episodes: 20
updates: 500000
learner:
  learning_rate: 1e-3
  discount: 0.98
  target_rate: 0.01
  temperature: 0.1
replay:
  rollout_steps: 2
  updates_per_rollout: 16
  warm_up_steps: 20000
  rows_per_task: 7
  buffer_rows: 25000
