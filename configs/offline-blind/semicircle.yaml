# The learner and data of docs/offline.md, told nothing.
model:
  class_path: lit_metarl.methods.OfflineBlind
  init_args:
    learner:
      class_path: lit_metarl.learners.TD3BC
      init_args:
        hidden_sizes: [64, 64]
        learning_rate: 5e-3
        decay_updates: 4000
        discount: 0.7
        target_rate: 0.1
        q_weight: 30
        action_noise: 1
data:
  class_path: lit_metarl.data.OfflineDataModule
  init_args:
    data_dir: data/semicircle
    family: semicircle
    val_tasks: [4, 12, 20, 28, 36]
    test_tasks: [2, 6, 10, 14, 18, 22, 26, 30, 34, 38]
    tasks_per_batch: 32
    rows_per_task: 8
    context_size: 40
    consecutive_contexts: true
trainer:
  max_steps: 4000
evaluation:
  protocols: [online]
  interval: 2000
  splits: [val, test]
  episodes: 2
  context_rows: 200
