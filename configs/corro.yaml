# General settings. docs/methods/corro.md explains them.
idea: Contrasts transitions with those of other tasks
learns_from: logs
takes: [logs]
extends: shared/offline
model:
  class_path: lit_metarl.methods.CORRO
  encoder: {class_path: lit_metarl.nn.UnitEncoder, latent_size: 4}
  negatives:
    class_path: lit_metarl.nn.GeneratedOutcomes
    hidden_sizes: [64, 64]
    latent_size: 1
    kl_weight: 0.02
    updates: 1000
    learning_rate: 5e-3
  encoder_updates: 2500
  negatives_per_row: 4
  other_tasks: true
  encoder_learning_rate: 5e-3
  pooling_learning_rate: 3e-3
trainer: {max_steps: 7500}
images: {model: {negatives: {class_path: lit_metarl.nn.NoisyRewards}}}
general: {model: {encoder_updates: $early_updates}}
