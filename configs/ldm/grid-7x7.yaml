model:
  vae:
    encoder:
      sequence: {hidden_size: 32, truncation: default}
      action_embedding: 0
      observation_embedding: 16
      reward_embedding: 8
    # With the authors' dropout of 0.7, a run of this length imagines goals as wide as a third of the grid.
    reward_decoder: {hidden_sizes: [32, 32], action_embedding: 0, previous_observation: false, dropout: 0.1}
    kl_weight: 0.3
    prefixes: 8
    decode: past
    batches: 6
    learning_rate: 0.01
    decay_updates: 800
    max_gradient_norm: 50
  encoder: {sequence: {truncation: default}, latent_size: 32, action_embedding: 0, reward_embedding: 8}
  policy:
    hidden_sizes: [64]
    observation_embedding: 32
    standardise: []
    clock: true
    clip: default
    squash: default
    initial_std: default
  learner:
    learning_rate: 3e-3
    decay_updates: 800
    time_limit: terminal
    gae_lambda: 0.8
    entropy_weight: 0.15
    discount: default
  mixture_workers: 100
data: {episodes: 4, environments: 128, buffer_trials: 2000, rollout_steps: default}
trainer: {max_steps: 800}
evaluation: {interval: 50, tasks: default}
latents: default
