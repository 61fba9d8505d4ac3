data:
  class_path: lit_metarl.data.OfflineDataModule
  init_args:
    action_bounds: null
    actions: sampled
    cache_dir: null
    consecutive_contexts: false
    context_size: 8
    data_dir: dataset
    distinct_tasks: false
    episode_limit: null
    family: null
    files_per_task: all
    observation_size: null
    rows_per_task: 8
    shuffle_tasks: true
    standardise: []
    steps: all
    task_count: null
    task_list: null
    task_parameters: null
    task_seed: 0
    tasks_per_batch: 4
    test_files_per_task: null
    test_steps: null
    test_tasks: 0.2
    train_tasks: null
    val_tasks: 0.1
evaluation:
  repeats: 1
  episodes: 2
model:
  class_path: lit_metarl.methods.BOReL
  init_args:
    episodes: 2
    learner:
      class_path: lit_metarl.learners.BRAC
      init_args:
        alpha: 1.0
        alpha_max: 2000.0
        alpha_rate: 1.0
        cloning_weight: 0.0
        decay_updates: null
        discount: 0.99
        dual_learning_rate: 0.0001
        dual_steps: 3
        hidden_sizes:
        - 8
        initialisation: fan_out
        learning_rate: 0.003
        max_log_std: 0.0
        mode: policy
        output_penalty: 0.001
        reward_scale: 5.0
        target_divergence: 0.05
        target_rate: 0.005
        temperature: 1.0
    relabel_for_learner: 0.3
    relabel_for_vae: 0.7
    vae:
      class_path: lit_metarl.learners.VAE
      init_args:
        average_over: []
        batches: 1
        decay_updates: null
        decode: whole
        decoded_steps: null
        decoder_input: sample
        encoder:
          class_path: lit_metarl.nn.TrialEncoder
          init_args:
            action_embedding: 3
            latent_size: 2
            observation_embedding: 3
            reward_embedding: 16
            sequence:
              class_path: lit_metarl.nn.GRU
              init_args:
                hidden_size: 6
                truncation: null
        kl_to: previous
        kl_weight: 0.3
        learning_rate: 0.001
        max_gradient_norm: null
        prefixes: 3
        reward_decoder:
          class_path: lit_metarl.nn.RewardDecoder
          init_args:
            action_embedding: 16
            dropout: 0.0
            hidden_sizes:
            - 8
            observation_embedding: 32
            previous_observation: true
            weight: 1.0
        state_decoder: null
        task_decoder: null
        trials_per_batch: 10
    vae_updates: 6
plots:
  interval: null
trainer:
  accelerator: cpu
  log_every_n_steps: 2
  max_steps: 4
  precision: 64-true
latents:
  interval: null
