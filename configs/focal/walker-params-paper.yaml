# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
# Their tasks cannot be regenerated, so this has CSRO's.
model:
  class_path: lit_metarl.methods.FOCAL
  init_args:
    encoder: {class_path: lit_metarl.nn.MeanEncoder}
    encoder_loss: {class_path: lit_metarl.nn.MetricLoss}
    next_observation_in_context: true
    learner:
      class_path: lit_metarl.learners.BRAC
      init_args: {mode: policy, alpha: 50, alpha_max: 10000}
data:
  class_path: lit_metarl.data.OfflineDataModule
  init_args:
    data_dir: data/walker-params
    standardise: []  # As the authors' code reads the logs.
    family: walker-params
    task_list: csro
    task_count: 50
    val_tasks: 0
    shuffle_tasks: false
    files_per_task: 50
    context_size: 100
trainer:
  max_steps: 2000000
evaluation:
  protocols: [offline]
  repeats: 2
checkpoints:
  monitor: step
