# What AD, DPT and Prompt-DT share. docs/methods/in-context.md explains it.
budget: 4000
model:
  transformer: {class_path: lit_metarl.nn.Transformer, hidden_size: $width, heads: 2}
  learning_rate: 3e-3
  decay_updates: $updates
data:
  class_path: lit_metarl.data.OfflineDataModule
  standardise: [observations, rewards, reward_mean, changes]
  tasks_per_batch: 32
trainer: {max_steps: $updates}
evaluation: {interval: $updates_between_scores, protocols: [online], episodes: $episodes_in_context, splits: [val], repeats: $repeats}
latents: {interval: null}
