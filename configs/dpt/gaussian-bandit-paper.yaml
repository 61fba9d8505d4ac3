# The authors' settings: 400 passes over 80,000 contexts.
model:
  transformer: {class_path: lit_metarl.nn.Transformer, hidden_size: 32, layers: 4, heads: 1, expansion: 4}
  context_steps: 500
  shuffle: true
  learning_rate: 1e-4
  warm_up_updates: 0
  weight_decay: 1e-4
  max_gradient_norm: null
data: {tasks_per_batch: 64, test_tasks: 200, standardise: []}
trainer: {max_steps: 500000}
evaluation: {interval: 25000, protocols: [online], splits: [val], tasks: 200, repeats: 1}
