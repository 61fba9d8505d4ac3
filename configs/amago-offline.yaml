# General settings. docs/methods/amago.md explains them.
idea: AMAGO on trials that are joined from logs
learns_from: logs
takes: [logs]
extends: shared/amago
budget: 8000
model:
  class_path: lit_metarl.methods.AMAGO
  actor_loss: {class_path: lit_metarl.nn.FilteredImitation, samples: 2}
  logged_episodes: 2
data:
  class_path: lit_metarl.data.OfflineDataModule
  standardise: [observations, rewards, reward_mean, changes]
  tasks_per_batch: $replayed_trials
  rows_per_task: 1
