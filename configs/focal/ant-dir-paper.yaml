# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
# Their tasks are forward and backward: collect them with --task_list focal.
model:
  class_path: lit_metarl.methods.FOCAL
  init_args:
    encoder: {class_path: lit_metarl.nn.MeanEncoder}
    encoder_loss: {class_path: lit_metarl.nn.MetricLoss}
    learner:
      class_path: lit_metarl.learners.BRAC
      init_args: {mode: value, alpha: 1000000, alpha_max: 5000000}
data:
  class_path: lit_metarl.data.OfflineDataModule
  init_args:
    data_dir: data/ant-dir
    standardise: []  # As the authors' code reads the logs.
    family: ant-dir
    task_list: focal
    task_count: 2
    val_tasks: 0
    test_tasks: train
    shuffle_tasks: false
    files_per_task: 50
    tasks_per_batch: 4
trainer:
  max_steps: 2000000
evaluation:
  protocols: [offline]
  repeats: 1
checkpoints:
  monitor: step
