# Without much entropy, it settles for guessing before it has ever turned round to look.
model:
  encoder: {sequence: {hidden_size: 64}, action_embedding: 0, observation_embedding: default, change_embedding: 32}
  policy: {hidden_sizes: [64], observation_embedding: default}
  learner: {discount: 0.99, gae_lambda: default, entropy_weight: 0.1, centre_rewards: default}
data: {episode_steps: 24, environments: 128, rollout_steps: 32}
trainer: {max_steps: 120}
evaluation: {interval: 40}
