# The encoder learns first, and then a deeper TD3+BC. docs/focal.md says why.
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
    encoder_updates: 400
    pretraining_updates: 400
    next_observation_in_context: true
    learner:
      class_path: lit_metarl.learners.TD3BC
      init_args:
        hidden_sizes: [96, 96, 96]
        learning_rate: 2e-3
        decay_updates: 17600
        discount: 0.2
        target_rate: 0.1
        q_weight: 5
        actor_interval: 1
data:
  class_path: lit_metarl.data.OfflineDataModule
  init_args:
    data_dir: data/point-robot
    standardise: []  # The settings above are for this family's own units.
    family: point-robot
    task_list: focal
    task_count: 100
    steps: last
    tasks_per_batch: 32
    rows_per_task: 16
trainer:
  max_steps: 18000
evaluation:
  interval: 3000
  # The scored episode has 400 rows of context, as the authors' has.
  episodes: 4
  context_rows: 100
plots:
  interval: 18000
checkpoints:
  monitor: step
