# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
# Their tasks cannot be regenerated, so this has CSRO's.
# That list is in order of angle, so the test tasks are drawn at random.
# Their config lacks a file selection and does not start. This keeps its values.
model:
  class_path: lit_metarl.methods.FOCAL
  init_args:
    encoder: {class_path: lit_metarl.nn.MeanEncoder}
    encoder_loss: {class_path: lit_metarl.nn.MetricLoss}
    learner: {class_path: lit_metarl.learners.BRAC, init_args: {mode: policy}}
data:
  class_path: lit_metarl.data.OfflineDataModule
  init_args:
    data_dir: data/ant-goal
    standardise: []  # As the authors' code reads the logs.
    family: {class_path: lit_metarl.envs.AntGoal, init_args: {observe_contacts: false}}
    task_list: csro
    task_count: 180
    val_tasks: 0
    test_tasks: 30
    files_per_task: 50
    tasks_per_batch: 10
trainer:
  max_steps: 2000000
evaluation:
  protocols: [offline]
  repeats: 1
checkpoints:
  monitor: step
