# For the dataset of T2DA's authors. docs/formats.md says where to get it.
model:
  class_path: lit_metarl.methods.BOReL
  init_args:
    vae:
      class_path: lit_metarl.learners.VAE
      init_args:
        encoder:
          class_path: lit_metarl.nn.TrialEncoder
          init_args:
            sequence:
              class_path: lit_metarl.nn.RecursiveLeastSquares
              init_args: {unknowns: 5, hidden_sizes: [16]}
            latent_size: 3
            action_embedding: null
            observation_embedding: null
            reward_embedding: null
        reward_decoder:
          class_path: lit_metarl.nn.RewardDecoder
          init_args: {hidden_sizes: [32, 32], action_embedding: 0, previous_observation: false}
        kl_weight: 0.02
        prefixes: 12
        decoded_steps: 6
        learning_rate: 2e-2
        decay_updates: 5000
        max_gradient_norm: 10
    vae_updates: 5000
    relabel_for_learner: 1
    learner:
      class_path: lit_metarl.learners.TD3BC
      init_args:
        hidden_sizes: [64, 64]
        learning_rate: 5e-3
        decay_updates: 4000
        discount: 0.5
        target_rate: 0.1
        q_weight: 100
        action_noise: 1
data:
  class_path: lit_metarl.data.OfflineDataModule
  init_args:
    data_dir: data/t2da-point-robot
    family: t2da-point-robot
    val_tasks: 5
    test_tasks: 5
    shuffle_tasks: false
    tasks_per_batch: 32
    rows_per_task: 32
    context_size: 40
    consecutive_contexts: true
trainer:
  max_steps: 9000
evaluation:
  protocols: [online, offline]
  splits: [val]
  episodes: 2
