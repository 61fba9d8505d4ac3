# Our settings. docs/focal.md says how and why they differ from the authors'.
model:
  class_path: lit_metarl.methods.FOCAL
  init_args:
    encoder:
      class_path: lit_metarl.nn.AttentionEncoder
      init_args: {latent_size: 8, hidden_sizes: [64, 64], initialisation: fan_in}
    encoder_loss:
      class_path: lit_metarl.nn.MetricLoss
      init_args: {decorrelation: 200}
    encoder_learning_rate: 2e-3
    encoder_updates: 500
    next_observation_in_context: true
    learner:
      class_path: lit_metarl.learners.BRAC
      init_args:
        hidden_sizes: [64, 64]
        initialisation: fan_in
        learning_rate: 5e-3
        decay_updates: 6000
        discount: 0.5
        reward_scale: 0.3
        temperature: 0.003
        target_rate: 0.05
        output_penalty: 1e-5
        cloning_weight: 0.25
data:
  class_path: lit_metarl.data.OfflineDataModule
  init_args:
    data_dir: data/sparse-point-robot
    family: sparse-point-robot
    task_list: focal
    task_count: 100
    steps: last
    tasks_per_batch: 64
    rows_per_task: 8
trainer:
  max_steps: 6000
evaluation:
  # The scored episode has 400 rows of context, as the authors' has.
  episodes: 4
  context_rows: 100
