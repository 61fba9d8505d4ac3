extends: cheetah-vel
model:
  class_path: lit_metarl.methods.SupervisedUNICORN
  encoder: {class_path: lit_metarl.nn.NoisyEncoder, latent_size: 4}
  encoder_learning_rate: 2e-3
  encoder_updates: 2000
  pretraining_updates: 2000
  learner:
    class_path: lit_metarl.learners.TD3BC
    hidden_sizes: [128, 128]
    learning_rate: 2e-3
    decay_updates: 6000
    discount: 0.9
    target_rate: 0.05
    q_weight: 0.1
    action_noise: 0.3
