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
        most_batches: 1000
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
    updates_per_rollout: 8
    warm_up_steps: 2000
    refit_steps: 500
    model_starts: 50000
    real_share: 0.5
    retained_fits: 2
trainer:
  max_steps: 76000
  log_every_n_steps: 250
evaluation:
  interval: 3800
  splits: [train]
  repeats: 5
plots:
  interval: 76000
latents:
  interval: null
