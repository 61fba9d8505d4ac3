model:
  vae:
    encoder:
      sequence: {hidden_size: 32}
      latent_size: 2
      action_embedding: 0
      observation_embedding: 16
      reward_embedding: 8
    reward_decoder: {action_embedding: default, previous_observation: default}
    kl_weight: 0.01
    prefixes: 8
    decoded_steps: 12
    learning_rate: 5e-3
    decay_updates: 1500
  vae_updates: 1500
  relabel_for_learner: 0.7
  learner:
    hidden_sizes: [128, 128]
    learning_rate: 2e-3
    decay_updates: 6000
    discount: 0.9
    target_rate: 0.05
    q_weight: 0.1
    action_noise: 0.3
  relabel_for_vae: default
data: {steps: last, context_size: 64}
trainer: {max_steps: 7500}
evaluation: {protocols: [online], interval: 4000, splits: [val, test]}
