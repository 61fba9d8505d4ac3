# Our settings. docs/mbpo.md explains them, and says which have been run at length.
model:
  class_path: lit_metarl.methods.MBPO
  init_args:
    dynamics:
      class_path: lit_metarl.learners.DynamicsModel
      init_args:
        members: 4
        elites: 3
        hidden_sizes: [128, 128, 128]
        learning_rate: 2e-3
        batch_size: 128
        holdout_every: 10
        holdout_rows: 1000
        patience: 3
        most_batches: 500
    learner:
      class_path: lit_metarl.learners.SoftActorCritic
      init_args:
        hidden_sizes: [128, 128]
        learning_rate: 1.5e-3
        target_rate: 0.02
        temperature: 0.2
        target_entropy: -0.333
    standardise: true
data:
  class_path: lit_metarl.data.ModelBasedDataModule
  init_args:
    family: hopper
    rollout_steps: 4
    updates_per_rollout: 12
    warm_up_steps: 2000
    refit_steps: 400
    model_starts: 15000
    real_share: 0.1
    schedule: [2000, 40000, 1, 5]
trainer:
  max_steps: 114000
  log_every_n_steps: 250
evaluation:
  interval: 5700
  splits: [train]
  repeats: 5
plots:
  interval: 114000
latents:
  interval: null
