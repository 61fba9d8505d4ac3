model:
  actor_loss: {imitation_weight: 0.01}
  discounts: [0.7]
  output_penalty: 1e-5
  learning_rate: 2e-3
  trials_per_batch: 64
  steps_per_trial: 32
  gradient_steps: 12
  exploration: [0.5, 0.2]
  late_exploration: [0.2, 0.1]
data: {environments: 256, buffer_trials: 20000}
evaluation: {interval: 20}
