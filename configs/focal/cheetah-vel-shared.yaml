# Our settings. All offline methods share this data and learner: see docs/offline.md.
model:
  class_path: lit_metarl.methods.FOCAL
  init_args:
    encoder:
      class_path: lit_metarl.nn.AttentionEncoder
      init_args: {latent_size: 4, hidden_sizes: [64, 64], initialisation: fan_in}
    encoder_loss: {class_path: lit_metarl.nn.MetricLoss, init_args: {decorrelation: 50}}
    encoder_learning_rate: 2e-3
    encoder_updates: 2000
    pretraining_updates: 2000
    next_observation_in_context: true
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
  max_steps: 8000
evaluation:
  protocols: [offline]
  interval: 4000
  splits: [val, test]
  repeats: 2
  episodes: 2
