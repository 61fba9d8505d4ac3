model:
  negatives: {learning_rate: 2e-3}
  encoder_updates: 2000
  encoder_learning_rate: 2e-3
  next_observation_in_context: false
  learner:
    hidden_sizes: [128, 128]
    learning_rate: 2e-3
    decay_updates: 6000
    discount: 0.9
    target_rate: 0.05
    q_weight: 0.1
    action_noise: 0.3
data: {steps: last, context_size: 64}
trainer: {max_steps: 9000}
evaluation: {protocols: [offline], interval: 4000, splits: [val, test]}
