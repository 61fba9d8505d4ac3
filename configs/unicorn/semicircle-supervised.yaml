extends: semicircle
model:
  class_path: lit_metarl.methods.SupervisedUNICORN
  encoder: {class_path: lit_metarl.nn.AttentionEncoder, latent_size: 2, hidden_sizes: [64, 64], initialisation: fan_in}
  encoder_learning_rate: 5e-3
  encoder_updates: 4000
  pretraining_updates: 4000
  learner:
    class_path: lit_metarl.learners.TD3BC
    hidden_sizes: [64, 64]
    learning_rate: 5e-3
    decay_updates: 4000
    discount: 0.7
    target_rate: 0.1
    q_weight: 30
    action_noise: 1
trainer: {max_steps: 8000}
