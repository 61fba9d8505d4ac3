# The settings with which CSRO's authors run FOCAL on their point-robot. Score it at last.ckpt.
model:
  class_path: lit_metarl.methods.FOCAL
  init_args:
    encoder: {class_path: lit_metarl.nn.MeanEncoder}
    encoder_loss: {class_path: lit_metarl.nn.MetricLoss}
    learner:
      class_path: lit_metarl.learners.BRAC
      init_args:
        discount: 0.9
        reward_scale: 100
data:
  class_path: lit_metarl.data.OfflineDataModule
  init_args:
    data_dir: data/semicircle
    standardise: []  # As the authors' code reads the logs.
    family: semicircle
    task_list: csro
    task_count: 40
    val_tasks: 0
    test_tasks: [2, 6, 10, 14, 18, 22, 26, 30, 34, 38]
    files_per_task: 50
    context_size: 1024
    distinct_tasks: true
trainer:
  max_steps: 65000
evaluation:
  episodes: 20
  repeats: 2
