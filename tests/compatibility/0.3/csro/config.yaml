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
  class_path: lit_metarl.methods.CSRO
  init_args:
    encoder:
      class_path: lit_metarl.nn.MeanEncoder
      init_args:
        hidden_sizes:
        - 8
        initialisation: fan_in
        latent_size: 3
    encoder_learning_rate: 0.0003
    encoder_loss:
      class_path: lit_metarl.nn.MetricLoss
      init_args:
        decorrelation: 0.0
        softening: 0.1
    encoder_loss_weight: 10.0
    encoder_updates: 9
    estimator_sizes:
    - 8
    information_weight: 25.0
    learner:
      class_path: lit_metarl.learners.IQL
      init_args:
        advantage_weight: 3.0
        decay_updates: 30
        discount: 0.99
        expectile: 0.7
        hidden_sizes:
        - 8
        learning_rate: 0.003
        reward_scale: 1.0
        target_rate: 0.005
    next_observation_in_context: false
    pretraining_updates: 2
    sparse_context: false
plots:
  interval: null
trainer:
  accelerator: cpu
  log_every_n_steps: 2
  max_steps: 4
  precision: 64-true
latents:
  interval: null
