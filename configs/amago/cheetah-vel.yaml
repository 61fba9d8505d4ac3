model:
  encoder: {sequence: {class_path: lit_metarl.nn.GRU, hidden_size: 32}, token_sizes: [64], latent_size: 4, change_embedding: 0}
  actor_loss: {imitation_weight: 0.001}
  hidden_sizes: [128, 128]
  discounts: [0.9]
  learning_rate: 2e-3
  target_rate: 0.02
  gradient_steps: 200
  trials_per_batch: 32
  context_steps: 12
  steps_per_trial: default
  exploration: [0.5, 0.1]
  late_exploration: [0.5, 0.1]
data: {environments: 16, episodes: 2, buffer_trials: 1000}
trainer: {max_steps: 200}
evaluation: {interval: 20}
