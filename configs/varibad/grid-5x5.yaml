model:
  vae:
    encoder: {sequence: {hidden_size: 64}, latent_size: 12, observation_embedding: null}
    reward_decoder: {class_path: lit_metarl.nn.CellDecoder, hidden_sizes: [64]}
    trials_per_batch: 12
    batches: 4
    learning_rate: 0.012
    max_gradient_norm: 100
    decay_updates: 640
    prefixes: default
    decoded_steps: default
    state_decoder: default
  policy: {observation_embedding: null, latent_embedding: null, standardise: [latent]}
  learner: {learning_rate: 3e-3, decay_updates: 640, discount: 0.95, entropy_weight: 0.15, minibatches: default}
data: {episodes: 4, environments: 160, buffer_trials: 1000}
trainer: {max_steps: 640}
evaluation: {interval: 40}
