# What the offline methods share for logs that they have never met. docs/general.md explains it.
general:
  budget: 10000
  model:
    learner:
      class_path: lit_metarl.learners.IQL
      hidden_sizes: $widths
      learning_rate: 3e-3
      decay_updates: $late_updates
      discount: $discount
      target_rate: 0.05
      advantage_weight: 10
      expectile: 0.8
  data:
    standardise: [observations, rewards, reward_mean, changes]
    context_size: $context
    rows_per_task: 16
    consecutive_contexts: default
  trainer: {max_steps: $updates}
  evaluation: {interval: $updates_between_scores, episodes: 5, splits: [val], repeats: $repeats}
  discrete: {model: {learner: {hidden_sizes: $widths, learning_rate: 3e-3, discount: $discount}}}
