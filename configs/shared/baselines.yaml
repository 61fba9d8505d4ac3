# The policy and learner that the on-policy oracles and baselines share. docs/methods/baselines.md explains them.
extends: rollouts
model:
  policy:
    hidden_sizes: [64, 64]
    observation_embedding: null
    latent_embedding: null
    standardise: []
  learner:
    learning_rate: 3e-3
    decay_updates: 100
data: {class_path: lit_metarl.data.OnPolicyDataModule, episodes: 1, environments: 128}
trainer: {max_steps: 100}
evaluation: {interval: 25, repeats: 1}
general: {budget: 2e6}
