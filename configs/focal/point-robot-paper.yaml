# The settings of FOCAL's authors. Score it at last.ckpt.
# Theirs names no behaviour checkpoint, so this reads all.
model:
  class_path: lit_metarl.methods.FOCAL
  init_args:
    encoder: {class_path: lit_metarl.nn.MeanEncoder}
    encoder_loss: {class_path: lit_metarl.nn.MetricLoss}
    learner:
      class_path: lit_metarl.learners.BRAC
      init_args:
        mode: policy
        reward_scale: 100
data:
  class_path: lit_metarl.data.OfflineDataModule
  init_args:
    data_dir: data/point-robot
    standardise: []  # As the authors' code reads the logs.
    family: point-robot
    task_list: focal
    task_count: 100
    val_tasks: 0
    shuffle_tasks: false
    context_size: 64
trainer:
  max_steps: 500000
evaluation:
  protocols: [offline]
  repeats: 2
