model:
  encoder: {class_path: lit_metarl.nn.NoisyEncoder, latent_size: 4}
  state_weight: 0
  encoder_learning_rate: 2e-3
  learner: {hidden_sizes: [128, 128], learning_rate: 2e-3, decay_updates: 6000, q_weight: 0.1, action_noise: 0.3}
  decoder_sizes: default
data: {steps: last, context_size: 64, consecutive_contexts: true}
trainer: {max_steps: 8000}
evaluation: {protocols: [offline], interval: 4000, splits: [val, test], episodes: 2}
