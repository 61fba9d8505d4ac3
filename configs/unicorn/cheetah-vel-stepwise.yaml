# Our variant, which solves for the task by least squares, and again after every step.
extends: cheetah-vel
model:
  encoder: {class_path: lit_metarl.nn.LeastSquaresEncoder}
  encoder_loss: {softening: 1}
  encoder_learning_rate: 5e-3
  encoder_updates: 3000
  pretraining_updates: 3000
  inference: step
  # A smaller policy now and then lets the cheetah fall, and the logs never show it getting up.
  learner: {hidden_sizes: [192, 192], decay_updates: 13000}
data: {rows_per_task: 16}
trainer: {max_steps: 16000}
evaluation: {protocols: [non_prior], splits: [val], interval: 8000, repeats: 5}
