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
  class_path: lit_metarl.methods.CORRO
  init_args:
    encoder:
      class_path: lit_metarl.nn.UnitEncoder
      init_args:
        hidden_sizes:
        - 8
        latent_size: 3
    encoder_learning_rate: 0.0003
    encoder_updates: 4
    learner:
      class_path: lit_metarl.learners.TD3BC
      init_args:
        action_noise: 0.1
        actor_interval: 2
        decay_updates: 30
        discount: 0.99
        hidden_sizes:
        - 8
        learning_rate: 0.003
        q_weight: 2.5
        reward_scale: 1.0
        target_noise: 0.2
        target_noise_bound: 0.5
        target_rate: 0.005
    negatives:
      class_path: lit_metarl.nn.GeneratedOutcomes
      init_args:
        hidden_sizes:
        - 8
        kl_weight: 0.2
        latent_size: 2
        learning_rate: 0.0003
        updates: 2
    negatives_per_row: 3
    next_observation_in_context: true
    other_tasks: true
    pooling_learning_rate: 0.0003
    sparse_context: false
    temperature: 0.1
plots:
  interval: null
trainer:
  accelerator: cpu
  log_every_n_steps: 2
  max_steps: 4
  precision: 64-true
latents:
  interval: null
