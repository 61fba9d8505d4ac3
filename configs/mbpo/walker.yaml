# Our settings. docs/mbpo.md explains them, and says which have been run at length.
model:
  class_path: lit_metarl.methods.MBPO
  init_args:
    dynamics:
      class_path: lit_metarl.learners.DynamicsModel
      init_args: {holdout_every: 10, holdout_rows: 1000, patience: 3, most_batches: 500}
    learner:
      class_path: lit_metarl.learners.SoftActorCritic
      init_args:
        learning_rate: 5e-4
        target_rate: 0.01
        temperature: 0.2
        target_entropy: -0.5
    standardise: true
data:
  class_path: lit_metarl.data.ModelBasedDataModule
  init_args:
    family: walker
    rollout_steps: 4
    updates_per_rollout: 20
    model_starts: 50000
    real_share: 0.1
trainer:
  max_steps: 975000
  log_every_n_steps: 250
evaluation:
  interval: 97500
  splits: [train]
  repeats: 5
plots:
  interval: 975000
latents:
  interval: null
