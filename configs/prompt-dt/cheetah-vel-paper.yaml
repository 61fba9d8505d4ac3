# The authors' settings: 16 windows for each of 35 tasks.
model:
  transformer: {class_path: lit_metarl.nn.Transformer, hidden_size: 128, layers: 3, heads: 1, expansion: 4, dropout: 0.1}
  target_return: 0
  learning_rate: 1e-4
  warm_up_updates: 10000
  weight_decay: 1e-4
  max_gradient_norm: 0.25
data: {tasks_per_batch: 560, test_tasks: [2, 7, 15, 23, 26]}
trainer: {max_steps: 50000}
evaluation: {interval: 5000, protocols: [offline], episodes: 1, context_rows: 1000}
