# General settings. docs/methods/sac.md explains them.
idea: For one task, or as an oracle in many
learns_from: replay
takes: []
model:
  class_path: lit_metarl.methods.SAC
  learner:
    class_path: lit_metarl.learners.SoftActorCritic
    hidden_sizes: [64, 64]
    learning_rate: 5e-3
    decay_updates: 3000
    discount: 0.8
    target_rate: 0.05
    temperature: 0.02
data:
  class_path: lit_metarl.data.OffPolicyDataModule
  rollout_steps: 2
  updates_per_rollout: 8
  tasks_per_batch: 64
  rows_per_task: 4
trainer: {max_steps: 3000}
evaluation: {interval: 500, repeats: 1}
latents: {interval: null}
general:
  budget: 15000
  model: {learner: {hidden_sizes: $widths, learning_rate: 3e-3, decay_updates: $updates, discount: $trial_discount}}
  data: {task_count: $replayed_tasks, rollout_steps: 4}
  trainer: {max_steps: $updates}
  evaluation: {interval: $updates_between_scores, splits: [val], repeats: 3}
