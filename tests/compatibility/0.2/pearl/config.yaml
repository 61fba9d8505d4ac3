model:
  class_path: lit_metarl.methods.PEARL
  init_args:
    encoder:
      class_path: lit_metarl.nn.ProductEncoder
      init_args:
        latent_size: 3
        hidden_sizes:
        - 8
    learner:
      class_path: lit_metarl.learners.BRAC
      init_args:
        mode: none
        hidden_sizes:
        - 8
        initialisation: fan_out
        learning_rate: 0.003
        decay_updates: null
        discount: 0.99
        reward_scale: 5.0
        temperature: 1.0
        target_rate: 0.005
        output_penalty: 0.001
        max_log_std: 2
        cloning_weight: 0.0
        alpha: 500.0
        alpha_max: 2000.0
        alpha_rate: 1.0
        target_divergence: 0.05
        dual_learning_rate: 0.0001
        dual_steps: 3
    kl_weight: 1.6
    encoder_learning_rate: 0.0003
    decay_updates: null
    sparse_context: false
    next_observation_in_context: false
    standardise: true
data:
  class_path: lit_metarl.data.ContextReplayDataModule
  init_args:
    family:
      class_path: lit_metarl.envs.PointRobot
      init_args:
        horizon: 4
    warm_up_episodes: 10
    updates_per_round: 4
    tasks_per_round: 1
    prior_episodes: 3
    posterior_episodes: 1
    extra_episodes: 3
    buffer_rows: 10
    tasks_per_batch: 4
    rows_per_task: 8
    context_size: 8
    task_list: null
    task_count: 5
    train_tasks: null
    val_tasks: null
    test_tasks: null
    shuffle_tasks: true
    task_seed: 0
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
