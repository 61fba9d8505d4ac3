# Our settings. All offline methods share this data and learner: see docs/offline.md.
model:
  class_path: lit_metarl.methods.CORRO
  init_args:
    encoder:
      class_path: lit_metarl.nn.UnitEncoder
      init_args: {latent_size: 4}
    negatives:
      class_path: lit_metarl.nn.GeneratedOutcomes
      init_args: {updates: 1000, learning_rate: 5e-3, kl_weight: 0.01}
    encoder_updates: 1000
    negatives_per_row: 8
    encoder_learning_rate: 3e-3
    learner:
      class_path: lit_metarl.learners.TD3BC
      init_args:
        hidden_sizes: [64, 64]
        learning_rate: 5e-3
        decay_updates: 2500
        discount: 0.7
        target_rate: 0.1
        q_weight: 20
data:
  class_path: lit_metarl.data.OfflineDataModule
  init_args:
    data_dir: data/semicircle
    family: semicircle
    val_tasks: [4, 12, 20, 28, 36]
    test_tasks: [2, 6, 10, 14, 18, 22, 26, 30, 34, 38]
    tasks_per_batch: 32
    rows_per_task: 8
    context_size: 60
    consecutive_contexts: true
    standardise: [observations, rewards]
trainer:
  max_steps: 4500
evaluation:
  protocols: [offline]
  episodes: 4
