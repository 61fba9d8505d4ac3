model:
  class_path: lit_metarl.methods.SMAC
  init_args:
    encoder:
      class_path: lit_metarl.nn.ProductEncoder
      init_args:
        latent_size: 3
        hidden_sizes:
        - 8
    learner:
      class_path: lit_metarl.learners.AWAC
      init_args:
        hidden_sizes:
        - 8
        learning_rate: 0.0003
        decay_updates: null
        discount: 0.99
        reward_scale: 5.0
        target_rate: 0.005
        advantage_scale: 1
        q_weight: 0.0
    offline_updates: 2
    online_q_weight: 1.0
    decoder_sizes:
    - 8
    kl_weight: 0.1
    encoder_learning_rate: 0.0003
    encoder_decay: true
    redraw: step
    next_observation_in_context: false
data:
  class_path: lit_metarl.data.SelfLabellingDataModule
  init_args:
    family: null
    task_list: null
    task_count: null
    task_parameters: null
    train_tasks: null
    val_tasks: 0.1
    test_tasks: 0.2
    shuffle_tasks: true
    task_seed: 0
    steps: all
    files_per_task: all
    test_steps: null
    test_files_per_task: null
    actions: sampled
    episode_limit: null
    observation_size: null
    action_bounds: null
    standardise:
    - observations
    - rewards
    tasks_per_batch: 4
    rows_per_task: 8
    context_size: 2
    consecutive_contexts: false
    distinct_tasks: false
    cache_dir: null
    data_dir: dataset
    updates_per_round: 4
    tasks_per_round: 1
    prior_episodes: 3
    posterior_episodes: 1
    extra_episodes: 3
    label_rows: 256
    generated_tasks: 2
    explore: both
    buffer_rows: 10
trainer:
  max_steps: 4
  precision: 64-true
  accelerator: cpu
evaluation:
  repeats: 1
  episodes: 2
plots:
  interval: null
latents:
  interval: null
