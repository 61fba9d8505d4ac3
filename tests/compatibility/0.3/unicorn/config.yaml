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
  class_path: lit_metarl.methods.UNICORN
  init_args:
    decoder_sizes:
    - 8
    encoder:
      class_path: lit_metarl.nn.NoisyEncoder
      init_args:
        hidden_sizes:
        - 8
        latent_size: 3
    encoder_learning_rate: 0.0003
    encoder_loss:
      class_path: lit_metarl.nn.MetricLoss
      init_args:
        decorrelation: 0.0
        softening: 0.1
    encoder_loss_weight: 0.15
    encoder_updates: null
    learner:
      class_path: lit_metarl.learners.SoftActorCritic
      init_args:
        decay_updates: 30
        discount: 0.99
        hidden_sizes:
        - 8
        learning_rate: 0.003
        reward_scale: 1.0
        target_entropy: -1.0
        target_rate: 0.005
        temperature: 1.0
    next_observation_in_context: true
    pretraining_updates: 0
    sparse_context: false
    state_weight: 1.0
plots:
  interval: null
trainer:
  accelerator: cpu
  log_every_n_steps: 2
  max_steps: 4
  precision: 64-true
latents:
  interval: null
