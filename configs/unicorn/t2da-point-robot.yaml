extends: semicircle
model:
  encoder: {class_path: lit_metarl.nn.LeastSquaresEncoder}
  encoder_loss: {softening: 1}
  encoder_loss_weight: 2
  encoder_learning_rate: 0.01
  encoder_updates: 4000
  pretraining_updates: 4000
  inference: step
  probing_steps: 3
  learner: {decay_updates: 8000, discount: 0.5, q_weight: 100}
data: {rows_per_task: 16, consecutive_contexts: default}
trainer: {max_steps: 12000}
evaluation: {splits: [val], protocols: default, context_rows: default}
