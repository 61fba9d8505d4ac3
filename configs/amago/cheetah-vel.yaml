model:
  encoder: {sequence: {hidden_size: 32}, token_sizes: [64], latent_size: 4, change_embedding: 0}
  actor_loss: {imitation_weight: 0}
  hidden_sizes: [128, 128]
  discounts: [0.95]
  reward_scale: 0.2
  output_penalty: 3e-3
  learning_rate: 1e-3
  target_rate: 0.02
  gradient_steps: 200
  trials_per_batch: 24
  context_steps: 16
  steps_per_trial: default
  exploration: [1, 0.2]
  late_exploration: [1, 0.2]
data: {buffer_trials: 1000}
trainer: {max_steps: 300}
evaluation: {interval: 30}
