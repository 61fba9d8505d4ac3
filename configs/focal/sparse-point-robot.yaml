extends: point-robot-wind
model:
  encoder: {latent_size: 8}
  encoder_loss: {decorrelation: 200}
  learner: {cloning_weight: 0.25, decay_updates: 3000}
data: {tasks_per_batch: 64, rows_per_task: 8, context_size: 128}
trainer: {max_steps: 3000}
