# General settings. docs/methods/mbpo.md explains them.
idea: SAC on short rollouts of a learned model
learns_from: replay
takes: [one task, continuous] # It also takes choices, but our families with those have no rule for when they end.
model:
  class_path: lit_metarl.methods.MBPO
  dynamics:
    class_path: lit_metarl.learners.DynamicsModel
    members: 4
    elites: 3
    hidden_sizes: [64, 64, 64]
    learning_rate: 2e-3
    batch_size: 128
    holdout_every: 10
    holdout_rows: 1000
    patience: 3
  learner:
    class_path: lit_metarl.learners.SoftActorCritic
    hidden_sizes: [64, 64]
    learning_rate: 2e-3
    discount: 0.98
    target_rate: 0.02
    temperature: 0.2
    target_entropy: -0.05
  standardise: true
data:
  class_path: lit_metarl.data.ModelBasedDataModule
  rollout_steps: 4
  updates_per_rollout: 8
  warm_up_steps: 500
  refit_steps: 248
  model_starts: 10000
  real_share: 0.1
trainer: {max_steps: 14000}
evaluation: {interval: 1400, splits: [train], repeats: 5}
latents: {interval: null}
general: {model: {learner: {hidden_sizes: $widths}}}
