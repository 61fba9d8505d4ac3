# General settings. docs/methods/rl2.md explains them.
idea: A recurrent policy, trained on whole trials
learns_from: rollouts
takes: [tasks]
extends: shared/rollouts
model:
  class_path: lit_metarl.methods.RL2
  encoder:
    class_path: lit_metarl.nn.TrialEncoder
    sequence: {class_path: lit_metarl.nn.LSTM, hidden_size: 64}
    latent_size: 32
    action_embedding: 0
    reward_embedding: 8
  policy:
    hidden_sizes: [64]
    observation_embedding: 32
    latent_embedding: null
    standardise: []
  learner:
    learning_rate: 2e-3
    decay_updates: 300
    minibatch_of: environments
    minibatches: 8
  rectify: false
data: {class_path: lit_metarl.data.OnPolicyDataModule, environments: 128}
trainer: {max_steps: 300}
evaluation: {interval: 25}
general:
  budget: 2.6e6
  model:
    encoder:
      sequence: {hidden_size: $width}
      action_embedding: default
      observation_embedding: $embedding
      change_embedding: 16
