# A start for logs that come with no simulator: FOCAL's settings for MuJoCo. Give --data.data_dir.
extends: cheetah-vel-shared
model:
  encoder: {class_path: lit_metarl.nn.MeanEncoder}
  encoder_loss: {decorrelation: default}
  learner: {class_path: lit_metarl.learners.BRAC, mode: policy, alpha: 50}
  encoder_learning_rate: default
  encoder_updates: default
  next_observation_in_context: default
  pretraining_updates: default
data:
  tasks_per_batch: default
  rows_per_task: default
  steps: default
  context_size: default
  consecutive_contexts: default
trainer: {max_steps: 100000}
evaluation: default
