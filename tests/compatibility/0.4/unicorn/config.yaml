seed_everything: 0
model:
  class_path: lit_metarl.methods.UNICORN
  init_args:
    encoder:
      class_path: lit_metarl.nn.LeastSquaresEncoder
      init_args:
        latent_size: 3
        hidden_sizes:
        - 8
        most_rows: 40
    encoder_loss:
      class_path: lit_metarl.nn.MetricLoss
      init_args:
        softening: 0.1
        decorrelation: 0.0
    learner:
      class_path: lit_metarl.learners.TD3BC
      init_args:
        hidden_sizes:
        - 8
        learning_rate: 0.0003
        decay_updates: null
        discount: 0.99
        reward_scale: 1.0
        target_rate: 0.005
        q_weight: 2.5
        target_noise: 0.2
        target_noise_bound: 0.5
        actor_interval: 2
        action_noise: 0.1
    encoder_loss_weight: 0.15
    state_weight: 1.0
    decoder_sizes:
    - 8
    encoder_learning_rate: 0.0003
    encoder_updates: null
    pretraining_updates: 0
    sparse_context: null
    next_observation_in_context: true
    inference: step
    probing_steps: 2
data:
  class_path: lit_metarl.data.OfflineDataModule
  init_args:
    data_dir: dataset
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
    action_size: null
    action_bounds: null
    standardise:
    - observations
    - rewards
    allow_mismatch: false
    tasks_per_batch: 4
    rows_per_task: 8
    context_size: 8
    consecutive_contexts: false
    distinct_tasks: false
    cache_dir: null
trainer:
  max_steps: 4
  log_every_n_steps: 2
  precision: 64-true
  accelerator: cpu
evaluation:
  interval: 1000
  protocols:
  - offline
  - online
  splits:
  - train
  - val
  - test
  tasks: null
  repeats: 1
  episodes: 2
  prior_episodes: 0
  context_rows: null
  greedy: true
  family: null
  save_trajectories: false
  context_sizes: []
  probe: false
  out_of_distribution: false
latents:
  interval: null
  contexts: 8
plots:
  interval: null
videos:
  interval: null
  task: null
  format: mp4
graphs:
  capture: false
  compile: false
checkpoints:
  seconds: 60.0
  interval: 10000
  monitor: null
  mode: null
