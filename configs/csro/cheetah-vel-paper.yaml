# The authors' settings. Score it at last.ckpt.
model:
  encoder: {class_path: lit_metarl.nn.MeanEncoder}
  encoder_loss: {class_path: lit_metarl.nn.MetricLoss}
  information_weight: 10
  learner: {class_path: lit_metarl.learners.BRAC, mode: policy, alpha: 50}
data:
  data_dir: data/cheetah-vel-csro
  steps: 100000..950000
  files_per_task: 50
  # The authors' code does not standardise the logs.
  standardise: []
  task_list: csro
  task_count: 40
  val_tasks: 0
  test_tasks: [2, 6, 10, 14, 18, 22, 26, 30, 34, 38]
  context_size: 100
  distinct_tasks: true
trainer: {max_steps: 105000}
evaluation: {protocols: [non_prior, offline, online], repeats: 2, prior_episodes: 2, late_inference: true}
