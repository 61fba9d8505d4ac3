# For the dataset of T2DA's authors. docs/formats.md says where to get it.
model:
  class_path: lit_metarl.methods.CSRO
  init_args:
    encoder: {class_path: lit_metarl.nn.LeastSquaresEncoder, init_args: {most_rows: 20}}
    encoder_loss: {class_path: lit_metarl.nn.MetricLoss, init_args: {softening: 0.2}}
    information_weight: 1
    estimator_sizes: [32]
    encoder_learning_rate: 5e-3
    encoder_updates: 4000
    pretraining_updates: 4000
    next_observation_in_context: true
    inference: step
    probing_steps: 4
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
    rows_per_task: 16
    context_size: 20
trainer:
  max_steps: 8000
evaluation:
  interval: 2000
  splits: [val]
  episodes: 2
