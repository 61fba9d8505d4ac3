# The settings of FOCAL's authors. Score it at last.ckpt.
model:
  class_path: lit_metarl.methods.FOCAL
  init_args:
    encoder: {class_path: lit_metarl.nn.MeanEncoder}
    encoder_loss: {class_path: lit_metarl.nn.MetricLoss}
    sparse_context: true
    learner:
      class_path: lit_metarl.learners.BRAC
      init_args:
        discount: 0.9
        reward_scale: 100
data:
  class_path: lit_metarl.data.OfflineDataModule
  init_args:
    data_dir: data/sparse-point-robot
    standardise: []  # As the authors' code reads the logs.
    family: sparse-point-robot
    task_list: focal
    task_count: 100
    val_tasks: 0
    steps: 4800
    files_per_task: 50
    context_size: 1024
trainer:
  max_steps: 100000
evaluation:
  protocols: [offline]
  episodes: 20
  repeats: 2
