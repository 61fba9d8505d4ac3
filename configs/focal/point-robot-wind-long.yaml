extends: point-robot-long
model:
  encoder: {latent_size: 4}
  encoder_loss: {decorrelation: 50}
  encoder_updates: 1500
  pretraining_updates: 1500
  learner: {decay_updates: 16500}
data: {task_count: 50}
