# Our settings. All offline methods share this data and learner: see docs/offline.md.
model:
  class_path: lit_metarl.methods.CORRO
  init_args:
    encoder:
      class_path: lit_metarl.nn.UnitEncoder
      init_args: {latent_size: 4}
    negatives:
      class_path: lit_metarl.nn.GeneratedOutcomes
      init_args: {hidden_sizes: [64, 64], latent_size: 1, kl_weight: 0.02, updates: 1000, learning_rate: 2e-3}
    encoder_updates: 2000
    negatives_per_row: 4
    other_tasks: true
    encoder_learning_rate: 2e-3
    pooling_learning_rate: 3e-3
    next_observation_in_context: false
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
  max_steps: 9000
evaluation:
  protocols: [offline]
  interval: 4000
  splits: [val, test]
  repeats: 2
  episodes: 2
