# A quick start for small logs that come with no simulator. Give --data.data_dir.
model:
  class_path: lit_metarl.methods.UNICORN
  init_args:
    encoder:
      class_path: lit_metarl.nn.AttentionEncoder
      init_args: {latent_size: 4, hidden_sizes: [64, 64], initialisation: fan_in}
    encoder_loss: {class_path: lit_metarl.nn.MetricLoss}
    decoder_sizes: [32, 32]
    encoder_learning_rate: 5e-3
    encoder_updates: 2000
    pretraining_updates: 2000
    learner:
      class_path: lit_metarl.learners.TD3BC
      init_args: {hidden_sizes: [64, 64], learning_rate: 5e-3, decay_updates: 3000, discount: 0.9, target_rate: 0.05}
data:
  class_path: lit_metarl.data.OfflineDataModule
  init_args:
    tasks_per_batch: 32
    rows_per_task: 8
    context_size: 40
trainer:
  max_steps: 5000
