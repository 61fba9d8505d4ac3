model:
  encoder: {sequence: {truncation: 50}, latent_size: 16, action_embedding: default, reward_embedding: default}
  policy:
    observation_embedding: null
    clip: 10
    squash: mean
    initial_std: 0.6
    standardise: [observation]
    hidden_sizes: default
    clock: default
  learner: {learning_rate: 1e-3, decay_updates: 3000, discount: 0.95, entropy_weight: 0, time_limit: default}
data: {environments: 64, rollout_steps: 200}
trainer: {max_steps: 3000}
evaluation: {interval: 100}
latents: {interval: null}
