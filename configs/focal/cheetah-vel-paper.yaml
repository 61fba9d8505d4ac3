# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
# They read step 600000.
model:
  encoder: {class_path: lit_metarl.nn.MeanEncoder}
  encoder_loss: {class_path: lit_metarl.nn.MetricLoss}
  learner: {class_path: lit_metarl.learners.BRAC, mode: policy, alpha: 50}
data:
  # The authors' code does not standardise the logs.
  standardise: []
  task_list: focal
  task_count: 100
  val_tasks: 0
  shuffle_tasks: false
  steps: last
  files_per_task: 50
  context_size: 100
trainer: {max_steps: 100000}
evaluation: {protocols: [offline], repeats: 1}
checkpoints: {monitor: step}
