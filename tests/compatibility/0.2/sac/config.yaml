model:
  class_path: lit_metarl.methods.SAC
  init_args:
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
    per_task: false
    standardise: true
data:
  class_path: lit_metarl.data.OffPolicyDataModule
  init_args:
    family:
      class_path: lit_metarl.envs.HopperParams
      init_args:
        horizon: 4
    environments: 2
    rollout_steps: 3
    updates_per_rollout: 3
    max_updates_per_step: null
    warm_up_steps: 20
    buffer_rows: 7
    tasks_per_batch: null
    rows_per_task: 4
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
