# Our settings. docs/focal.md says how and why they differ from the authors'.
model:
  class_path: lit_metarl.methods.FOCAL
  init_args:
    encoder:
      class_path: lit_metarl.nn.AttentionEncoder
      init_args: {latent_size: 4, hidden_sizes: [64, 64], initialisation: fan_in}
    encoder_loss:
      class_path: lit_metarl.nn.MetricLoss
      init_args: {decorrelation: 50}
    encoder_learning_rate: 2e-3
    encoder_updates: 500
    learner:
      class_path: lit_metarl.learners.BRAC
      init_args:
        hidden_sizes: [64, 64]
        initialisation: fan_in
        learning_rate: 5e-3
        decay_updates: 6000
        discount: 0.8
        reward_scale: 1
        temperature: 0.003
        target_rate: 0.05
        output_penalty: 1e-5
        cloning_weight: 0.25
data:
  class_path: lit_metarl.data.OfflineDataModule
  init_args:
    data_dir: data/semicircle
    family: semicircle
    task_list: csro
    task_count: 40
    steps: last
    tasks_per_batch: 32
    rows_per_task: 16
trainer:
  max_steps: 6000
evaluation:
  # The scored episode has 400 rows of context, as the authors' has.
  episodes: 4
  context_rows: 100
