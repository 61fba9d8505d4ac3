model:
  estimator_sizes: [64]
  encoder_learning_rate: 2e-3
  encoder_updates: 2000
  pretraining_updates: 2000
  learner:
    hidden_sizes: [128, 128]
    learning_rate: 2e-3
    decay_updates: 6000
    discount: 0.9
    target_rate: 0.05
    q_weight: 0.1
    action_noise: 0.3
data: {steps: last, context_size: 64}
evaluation: {protocols: [non_prior], interval: 4000, splits: [val, test]}
