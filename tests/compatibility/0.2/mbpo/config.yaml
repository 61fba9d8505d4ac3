model:
  class_path: lit_metarl.methods.MBPO
  init_args:
    dynamics:
      class_path: lit_metarl.learners.DynamicsModel
      init_args:
        members: 3
        elites: 2
        hidden_sizes:
        - 8
        - 8
        learning_rate: 0.01
        weight_decay: 0.0001
        batch_size: 7
        holdout_every: 5
        holdout_rows: 5000
        patience: 2
        most_batches: 20
    learner:
      class_path: lit_metarl.learners.SoftActorCritic
      init_args:
        hidden_sizes:
        - 8
        - 8
        learning_rate: 0.003
        decay_updates: 30
        discount: 0.99
        reward_scale: 1.0
        target_rate: 0.005
        temperature: 1.0
        target_entropy: -1.0
    standardise: false
data:
  class_path: lit_metarl.data.ModelBasedDataModule
  init_args:
    environments: 2
    rollout_steps: 2
    updates_per_rollout: 2
    max_updates_per_step: null
    warm_up_steps: 20
    buffer_rows: 35
    tasks_per_batch: 2
    rows_per_task: 8
    task_list: null
    task_count: 11
    train_tasks:
    - 0
    val_tasks: null
    test_tasks: train
    shuffle_tasks: true
    task_seed: 0
    family:
      class_path: lit_metarl.envs.PointRobot
      init_args:
        horizon: 4
    real_share: 0.25
    refit_steps: 8
    model_starts: 9
    schedule:
    - 20
    - 36
    - 1
    - 3
    retained_fits: 1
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
