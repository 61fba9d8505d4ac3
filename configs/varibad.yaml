# General settings. docs/methods/varibad.md explains them.
idea: Acts on a VAE's belief, uncertainty included
learns_from: rollouts
takes: [tasks]
extends: shared/rollouts
model:
  class_path: lit_metarl.methods.VariBAD
  vae:
    class_path: lit_metarl.learners.VAE
    encoder:
      class_path: lit_metarl.nn.TrialEncoder
      sequence: {class_path: lit_metarl.nn.LSTM, hidden_size: 48}
      latent_size: 8
      action_embedding: 0
      observation_embedding: 24
      reward_embedding: 8
    reward_decoder:
      class_path: lit_metarl.nn.RewardDecoder
      observation_embedding: null
      action_embedding: 0
      previous_observation: false
    kl_weight: 0.03
    prefixes: 16
    decoded_steps: 32
    trials_per_batch: 16
    batches: 8
    learning_rate: 7e-3
    decay_updates: 300
    max_gradient_norm: 10
    state_decoder: {class_path: lit_metarl.nn.StateDecoder, difference: true}
  policy:
    hidden_sizes: [64, 64]
    observation_embedding: 32
    latent_embedding: 32
  learner:
    learning_rate: 2e-3
    decay_updates: 300
    minibatches: 8
data: {class_path: lit_metarl.data.OnPolicyDataModule, environments: 128, buffer_trials: 2000}
trainer: {max_steps: 300}
evaluation: {interval: 25}
images: {model: {vae: {state_decoder: null}}}
general:
  budget: 2.4e6
  model:
    vae:
      encoder:
        sequence: {hidden_size: $width}
        action_embedding: default
        observation_embedding: $embedding
        change_embedding: 16
      reward_decoder: {action_embedding: default, observation_embedding: $embedding, previous_observation: default}
      decay_updates: $rollouts
      decoded_steps: 16
    policy: {latent_embedding: default, clip: 5}
