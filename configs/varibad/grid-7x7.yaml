model:
  vae:
    encoder: {sequence: {hidden_size: 32}, latent_size: 4, observation_embedding: 16}
    reward_decoder: {class_path: lit_metarl.nn.GoalDecoder}
    kl_weight: 0.1
    prefixes: 8
    batches: 4
    learning_rate: 0.01
    decay_updates: 800
    max_gradient_norm: 50
    state_decoder: default
  policy: {latent_embedding: null, standardise: [latent]}
  learner: {learning_rate: 3e-3, decay_updates: 800, gae_lambda: 0.8, entropy_weight: 0.15, discount: default}
data: {episodes: 4}
trainer: {max_steps: 800}
evaluation: {interval: 50}
checkpoints: {monitor: step}
