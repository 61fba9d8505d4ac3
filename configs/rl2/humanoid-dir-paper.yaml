extends: cheetah-vel-paper
model:
  policy: {initialisation: orthogonal, squash: sample, hidden_sizes: default}
  learner:
    epochs: 4
    minibatches: 2
    encoder_learning_rate: 1e-3
    encoder_max_gradient_norm: 1
    scale_rewards: false
    decay_updates: 15625
    discount: 0.99
    entropy_weight: 1e-3
  rectify: false
data: {rollout_steps: 400, warm_up_steps: 5000}
trainer: {max_steps: 15625}
