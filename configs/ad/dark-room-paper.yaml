# The settings of the port that docs/methods/ad.md names.
model:
  transformer: {class_path: lit_metarl.nn.Transformer, hidden_size: 32, layers: 4, expansion: 4, dropout: 0.1}
  learning_rate: 0.01
  decay_updates: 50000
data: {tasks_per_batch: 512, val_tasks: 0, test_tasks: 0.1, standardise: []}
trainer: {max_steps: 50000}
evaluation: {interval: 5000, protocols: [online], episodes: 40}
