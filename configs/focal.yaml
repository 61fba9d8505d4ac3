# General settings. docs/methods/focal.md explains them.
idea: Embeds a task's logs by metric learning
learns_from: logs
takes: [logs]
extends: shared/logs
model:
  class_path: lit_metarl.methods.FOCAL
  encoder: {class_path: lit_metarl.nn.AttentionEncoder, latent_size: 4, hidden_sizes: [64, 64], initialisation: fan_in}
  encoder_loss: {class_path: lit_metarl.nn.MetricLoss, decorrelation: 50}
  encoder_learning_rate: 2e-3
  encoder_updates: 500
  learner:
    class_path: lit_metarl.learners.BRAC
    hidden_sizes: [64, 64]
    initialisation: fan_in
    learning_rate: 5e-3
    decay_updates: 6000
    discount: 0.5
    reward_scale: 0.3
    temperature: 3e-3
    target_rate: 0.05
    output_penalty: 1e-5
    cloning_weight: 0.25
  next_observation_in_context: true
data: {class_path: lit_metarl.data.OfflineDataModule, tasks_per_batch: 32, rows_per_task: 16}
trainer: {max_steps: 6000}
evaluation: {episodes: 4}
general:
  model: {encoder: {hidden_sizes: $widths}, encoder_updates: $early_updates, pretraining_updates: $early_updates}
