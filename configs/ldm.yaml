# General settings. docs/methods/ldm.md explains them.
idea: Also trains in tasks that it imagines
learns_from: rollouts
takes: [tasks]
extends: shared/rollouts
model:
  class_path: lit_metarl.methods.LDM
  vae:
    class_path: lit_metarl.learners.VAE
    encoder:
      class_path: lit_metarl.nn.TrialEncoder
      sequence: {class_path: lit_metarl.nn.LSTM, hidden_size: 64, truncation: 50}
      latent_size: 4
    reward_decoder: {class_path: lit_metarl.nn.RewardDecoder, dropout: 0.5, shared_masks: true}
    kl_weight: 0.1
    prefixes: 16
    decoded_steps: 32
    trials_per_batch: 16
    batches: 2
    learning_rate: 3e-3
    decay_updates: 3000
    max_gradient_norm: 10
  encoder:
    class_path: lit_metarl.nn.TrialEncoder
    sequence: {class_path: lit_metarl.nn.LSTM, hidden_size: 64, truncation: 50}
    latent_size: 16
  policy:
    observation_embedding: null
    latent_embedding: null
    clip: 10
    squash: mean
    clock: default
    initial_std: 0.6
    standardise: [observation]
  learner:
    learning_rate: 1e-3
    decay_updates: 3000
    minibatches: 8
    discount: 0.95
    time_limit: default
    entropy_weight: 0
    minibatch_of: environments
  mixture_workers: 16
  mixture_of: finished
  mixture_size: 2
data: {class_path: lit_metarl.data.OnPolicyDataModule, environments: 64, rollout_steps: 200, buffer_trials: 1000}
trainer: {max_steps: 3000}
evaluation: {interval: 100, tasks: 20, repeats: 1}
latents: {interval: null}
checkpoints: {monitor: step}
general:
  budget: 1.6e6
  model:
    vae: {encoder: {sequence: {truncation: default}}, decay_updates: $rollouts, batches: 4}
    encoder: {sequence: {hidden_size: $width, truncation: default}, latent_size: 32, change_embedding: 16}
    policy: {standardise: [], squash: default, clock: true}
    learner: {time_limit: terminal}
    mixture_workers: $imagining
  data: {rollout_steps: default}
  checkpoints: default
