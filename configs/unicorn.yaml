# General settings. docs/methods/unicorn.md explains them.
idea: Also reconstructs outcomes from the latent
learns_from: logs
takes: [logs]
extends: shared/offline
model:
  class_path: lit_metarl.methods.UNICORN
  encoder: {class_path: lit_metarl.nn.AttentionEncoder, latent_size: 4, hidden_sizes: [64, 64], initialisation: fan_in}
  encoder_loss: {class_path: lit_metarl.nn.MetricLoss}
  decoder_sizes: [32, 32]
  encoder_learning_rate: 5e-3
  encoder_updates: 2000
  pretraining_updates: 2000
  learner: {decay_updates: 3000, discount: 0.9, target_rate: 0.05, q_weight: default, action_noise: default}
data: {consecutive_contexts: default}
trainer: {max_steps: 5000}
evaluation: default
images: {model: {state_weight: 0}}
general:
  model:
    encoder: {class_path: lit_metarl.nn.MeanEncoder, latent_size: 16, hidden_sizes: $widths, initialisation: fan_in}
    encoder_loss_weight: 0.01 # A stronger one gives each task an arbitrary code, which tells nothing of a new one.
    decoder_sizes: $widths
    encoder_updates: $early_updates
    pretraining_updates: $early_updates
