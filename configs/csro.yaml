# General settings. docs/methods/csro.md explains them.
idea: Also hides the behaviour policy from the encoder
learns_from: logs
takes: [logs]
extends: shared/offline
model:
  class_path: lit_metarl.methods.CSRO
  estimator_initialisation: fan_in
  encoder: {class_path: lit_metarl.nn.AttentionEncoder, latent_size: 4, hidden_sizes: [64, 64], initialisation: fan_in}
  encoder_loss: {class_path: lit_metarl.nn.MetricLoss, decorrelation: 50}
  information_weight: 10
  estimator_sizes: [32]
  encoder_learning_rate: 5e-3
  encoder_updates: 4000
  pretraining_updates: 4000
  next_observation_in_context: true
trainer: {max_steps: 8000}
general:
  model: {encoder: {hidden_sizes: $widths}, encoder_updates: $early_updates, pretraining_updates: $early_updates}
