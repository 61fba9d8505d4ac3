extends: semicircle-shared
model:
  encoder: {class_path: lit_metarl.nn.LeastSquaresEncoder, most_rows: 20}
  encoder_loss: {softening: 0.2, decorrelation: default}
  encoder_updates: 4000
  pretraining_updates: 4000
  inference: step
  probing_steps: 4
  learner: {discount: 0.5, q_weight: 100}
data: {rows_per_task: 16, context_size: 20, consecutive_contexts: default}
trainer: {max_steps: 8000}
evaluation: {splits: [val], protocols: default, context_rows: default}
