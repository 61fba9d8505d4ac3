# General settings. docs/methods/borel.md explains them.
idea: Learns to explore, from logs relabelled with beliefs
learns_from: logs
takes: [logs]
extends: shared/offline
model:
  class_path: lit_metarl.methods.BOReL
  vae:
    class_path: lit_metarl.learners.VAE
    encoder:
      class_path: lit_metarl.nn.TrialEncoder
      sequence: {class_path: lit_metarl.nn.LSTM, hidden_size: 48}
      latent_size: 3
      action_embedding: null
      observation_embedding: null
      reward_embedding: null
    reward_decoder:
      class_path: lit_metarl.nn.RewardDecoder
      hidden_sizes: [32, 32]
      action_embedding: 0
      previous_observation: false
    kl_weight: 2e-3
    prefixes: 12
    decoded_steps: 6
    learning_rate: 0.02
    decay_updates: 5000
    max_gradient_norm: 10
  vae_updates: 5000
  relabel_for_vae: 0
trainer: {max_steps: 9000}
evaluation: {protocols: [online, offline]}
general:
  model:
    vae:
      encoder: {latent_size: 6, change_embedding: null}
      reward_decoder: {action_embedding: default, previous_observation: default}
      state_decoder: {class_path: lit_metarl.nn.StateDecoder, difference: true}
      learning_rate: 7e-3
      decay_updates: $early_updates
    vae_updates: $early_updates
  evaluation: {episodes: 2}
  images: {model: {vae: {state_decoder: null}}}
