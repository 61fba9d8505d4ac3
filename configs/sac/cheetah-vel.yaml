# Our settings. docs/mujoco.md says which have been run at length.
# An oracle: it is told the speed.
model:
  class_path: lit_metarl.methods.SAC
  init_args:
    learner:
      class_path: lit_metarl.learners.SoftActorCritic
      init_args:
        learning_rate: 1e-3
        decay_updates: 100000
        discount: 0.95
        target_rate: 0.01
        temperature: 0.1
data:
  class_path: lit_metarl.data.OffPolicyDataModule
  init_args:
    family: cheetah-vel
    task_count: 50
    rollout_steps: 2
    updates_per_rollout: 16
    warm_up_steps: 20000
    tasks_per_batch: 64
    rows_per_task: 4
trainer:
  max_steps: 100000
  log_every_n_steps: 200
evaluation:
  interval: 5000
  repeats: 1
plots:
  interval: 50000
latents:
  interval: null
