# The learner and data of docs/offline.md, told nothing.
model:
  class_path: lit_metarl.methods.OfflineBlind
  init_args:
    learner:
      class_path: lit_metarl.learners.TD3BC
      init_args:
        hidden_sizes: [128, 128]
        learning_rate: 2e-3
        decay_updates: 6000
        discount: 0.9
        target_rate: 0.05
        q_weight: 0.1
        action_noise: 0.3
data:
  class_path: lit_metarl.data.OfflineDataModule
  init_args:
    data_dir: data/cheetah-vel
    family: cheetah-vel
    steps: last
    tasks_per_batch: 32
    rows_per_task: 8
    context_size: 64
    consecutive_contexts: true
trainer:
  max_steps: 6000
evaluation:
  protocols: [online]
  interval: 4000
  splits: [val, test]
  repeats: 2
  episodes: 2
