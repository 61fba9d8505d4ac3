# A start for logs that come with no simulator: FOCAL's settings for MuJoCo. Give --data.data_dir.
model:
  class_path: lit_metarl.methods.FOCAL
  init_args:
    encoder: {class_path: lit_metarl.nn.MeanEncoder}
    encoder_loss: {class_path: lit_metarl.nn.MetricLoss}
    learner:
      class_path: lit_metarl.learners.BRAC
      init_args:
        mode: policy
        alpha: 50
data:
  class_path: lit_metarl.data.OfflineDataModule
trainer:
  max_steps: 100000
