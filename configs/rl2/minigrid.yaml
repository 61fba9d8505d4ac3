model:
  encoder: {sequence: {hidden_size: 64}, observation_embedding: 32, change_embedding: 32}
  policy: {hidden_sizes: [64], observation_embedding: 32}
  learner: {learning_rate: 2e-3, discount: 0.99, gae_lambda: 0.9, centre_rewards: default}
data: {episode_steps: 24, environments: 64, rollout_steps: 32}
