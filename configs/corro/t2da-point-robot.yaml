model:
  encoder: {latent_size: 3, hidden_sizes: [64]}
  encoder_updates: 1000
  negatives_per_row: 1
  temperature: 3
  pooling_learning_rate: 0
  learner: {decay_updates: 6000, discount: 0.5, q_weight: 100}
data: {rows_per_task: 16, context_size: 200, consecutive_contexts: default}
trainer: {max_steps: 8000}
evaluation: {splits: [val], context_rows: 200, interval: default}
