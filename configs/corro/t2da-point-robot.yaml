# For the dataset of T2DA's authors. docs/formats.md says where to get it.
model:
  class_path: lit_metarl.methods.CORRO
  init_args:
    encoder:
      class_path: lit_metarl.nn.UnitEncoder
      init_args: {latent_size: 3, hidden_sizes: [64]}
    negatives:
      class_path: lit_metarl.nn.GeneratedOutcomes
      init_args: {hidden_sizes: [64, 64], latent_size: 1, kl_weight: 0.02, updates: 1000, learning_rate: 5e-3}
    encoder_updates: 1000
    negatives_per_row: 1
    temperature: 3
    other_tasks: true
    encoder_learning_rate: 5e-3
    pooling_learning_rate: 0
    learner:
      class_path: lit_metarl.learners.TD3BC
      init_args:
        hidden_sizes: [64, 64]
        learning_rate: 5e-3
        decay_updates: 6000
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
    context_size: 200
trainer:
  max_steps: 8000
evaluation:
  splits: [val]
  episodes: 2
  context_rows: 200
