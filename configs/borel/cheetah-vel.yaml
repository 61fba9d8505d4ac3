# Our settings. All offline methods share this data and learner: see docs/offline.md.
model:
  class_path: lit_metarl.methods.BOReL
  init_args:
    vae:
      class_path: lit_metarl.learners.VAE
      init_args:
        encoder:
          class_path: lit_metarl.nn.TrialEncoder
          init_args:
            sequence: {class_path: lit_metarl.nn.LSTM, init_args: {hidden_size: 32}}
            latent_size: 2
            action_embedding: 0
            observation_embedding: 16
            reward_embedding: 8
        reward_decoder:
          class_path: lit_metarl.nn.RewardDecoder
          init_args: {hidden_sizes: [32, 32]}
        kl_weight: 0.01
        prefixes: 8
        decoded_steps: 12
        learning_rate: 5e-3
        decay_updates: 1500
        max_gradient_norm: 10
    vae_updates: 1500
    relabel_for_learner: 0.7
    learner:
      class_path: lit_metarl.learners.TD3BC
      init_args:
        hidden_sizes: [128, 128]
        learning_rate: 2e-3
        decay_updates: 6000
        discount: 0.9
        target_rate: 0.05
        q_weight: 0.1
        action_noise: 0.3
data:
  class_path: lit_metarl.data.OfflineDataModule
  init_args:
    data_dir: data/cheetah-vel
    family: cheetah-vel
    steps: last
    tasks_per_batch: 32
    rows_per_task: 8
    context_size: 64
    consecutive_contexts: true
trainer:
  max_steps: 7500
evaluation:
  protocols: [online]
  interval: 4000
  splits: [val, test]
  repeats: 2
  episodes: 2
