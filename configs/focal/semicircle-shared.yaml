extends: cheetah-vel-shared
model:
  encoder_learning_rate: 5e-3
  encoder_updates: 3000
  pretraining_updates: 3000
  learner:
    hidden_sizes: [64, 64]
    learning_rate: 5e-3
    decay_updates: 4000
    discount: 0.7
    target_rate: 0.1
    q_weight: 30
    action_noise: 1
data: {context_size: 40, steps: default}
trainer: {max_steps: 7000}
evaluation: {protocols: [offline, non_prior], interval: 2000, context_rows: 200}
