# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
# They read step 600000. Their tasks were unseeded, so this has CSRO's.
# That list is in order of angle, so the test tasks are drawn at random.
model:
  class_path: lit_metarl.methods.FOCAL
  init_args:
    encoder: {class_path: lit_metarl.nn.MeanEncoder}
    encoder_loss: {class_path: lit_metarl.nn.MetricLoss}
    learner: {class_path: lit_metarl.learners.BRAC, init_args: {mode: policy}}
data:
  class_path: lit_metarl.data.OfflineDataModule
  init_args:
    data_dir: data/humanoid-dir
    standardise: []  # As the authors' code reads the logs.
    family: humanoid-dir
    task_list: csro
    task_count: 100
    val_tasks: 0
    steps: last
    files_per_task: 50
trainer:
  max_steps: 2000000
evaluation:
  protocols: [offline]
  repeats: 1
checkpoints:
  monitor: step
