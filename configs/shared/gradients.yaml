# What MAML and ProMP share. docs/methods/maml.md explains it.
budget: 4e6
model:
  policy: {class_path: lit_metarl.nn.AdaptablePolicy, hidden_sizes: $widths}
  adapting_episodes: $adapting_episodes
  step_size: 0.5
data:
  class_path: lit_metarl.data.AdaptationDataModule
  tasks_per_batch: 16
  task_count: $task_count
  standardise: [observations, rewards]
trainer: {max_steps: $meta_updates, log_every_n_steps: 5}
evaluation: {interval: $meta_updates_between_scores, splits: [val], repeats: $repeats, greedy: false}
latents: {interval: null}
