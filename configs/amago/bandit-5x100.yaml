model:
  discounts: [0.1, 0.85]
  steps_per_trial: 50
  trials_per_batch: 32
  gradient_steps: 16
  exploration: [0.5, 0.02]
  late_exploration: [0.2, 0]
data: {environments: 128}
