model:
  vae:
    encoder:
      sequence: {hidden_size: 64, truncation: 50}
      latent_size: 4
      action_embedding: default
      observation_embedding: default
      reward_embedding: default
    reward_decoder: {action_embedding: null, previous_observation: default}
    kl_weight: 0.1
    batches: 2
    learning_rate: 3e-3
    state_decoder: default
  policy:
    observation_embedding: null
    latent_embedding: null
    clip: 10
    squash: mean
    initial_std: 0.6
    hidden_sizes: default
    clock: default
  learner: {learning_rate: 1e-3, discount: 0.95, entropy_weight: 0, time_limit: default}
data: {environments: 64, rollout_steps: 200, buffer_trials: 1000}
evaluation: {interval: 30}
latents: {interval: null}
