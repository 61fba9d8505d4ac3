# General settings. docs/methods/smac.md explains them.
idea: Goes on online, with rewards that it labels itself
learns_from: logs, then replay
takes: [logs]
model:
  class_path: lit_metarl.methods.SMAC
  redraw: episode
  encoder: {class_path: lit_metarl.nn.ProductEncoder, latent_size: 6, hidden_sizes: [64, 64]}
  learner:
    class_path: lit_metarl.learners.AWAC
    hidden_sizes: [64, 64]
    learning_rate: 3e-3
    decay_updates: 18000
    discount: 0.5
    reward_scale: 0.5
    target_rate: 0.05
    advantage_scale: 0.05
  offline_updates: 9000
  online_q_weight: 100
  kl_weight: 1e-4
  encoder_learning_rate: 4e-3
  encoder_decay: true
  online_encoder_rate: 4e-3
data:
  class_path: lit_metarl.data.SelfLabellingDataModule
  consecutive_contexts: true
  tasks_per_batch: 48
  rows_per_task: 6
  context_size: 60
  updates_per_round: 200
  tasks_per_round: 70
  prior_episodes: 1
  posterior_episodes: 3
  extra_episodes: 0
trainer: {max_steps: 18000}
evaluation: {interval: 4500, protocols: [online, offline, buffer], prior_episodes: 1, episodes: 10}
general:
  budget: 14000
  model:
    learner: {hidden_sizes: $widths, decay_updates: $updates, discount: $discount}
    offline_updates: $late_updates
    next_observation_in_context: true
  data:
    standardise: [observations, rewards, reward_mean, changes]
    context_size: $context
    tasks_per_round: $tasks_per_round
  trainer: {max_steps: $updates}
  evaluation: {interval: $updates_between_scores, splits: [val], repeats: $repeats, episodes: 3}
