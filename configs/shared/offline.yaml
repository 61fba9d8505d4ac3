# The learner and batches that the offline methods share. docs/methods/offline.md explains them.
extends: logs
model:
  learner:
    class_path: lit_metarl.learners.TD3BC
    hidden_sizes: [64, 64]
    learning_rate: 5e-3
    decay_updates: 4000
    discount: 0.7
    target_rate: 0.1
    q_weight: 30
    action_noise: 1
data:
  class_path: lit_metarl.data.OfflineDataModule
  tasks_per_batch: 32
  rows_per_task: 8
  context_size: 40
  consecutive_contexts: true
trainer: {max_steps: 4000}
evaluation: {interval: 2000, episodes: 2}
discrete:
  model: {learner: {class_path: lit_metarl.learners.IQL, hidden_sizes: [64, 64], learning_rate: 5e-3, discount: 0.5}}
