# The authors' settings. Score it at last.ckpt.
model:
  encoder: {class_path: lit_metarl.nn.NoisyEncoder}
  encoder_loss: {class_path: lit_metarl.nn.MetricLoss}
  learner: {class_path: lit_metarl.learners.SoftActorCritic, temperature: 1e-9, target_entropy: null}
# The authors' code does not standardise the logs.
data: {standardise: [], train_tasks: 20, val_tasks: 0, test_tasks: 20, context_size: 200, episode_contexts: true}
trainer: {max_steps: 200000}
evaluation: {protocols: [offline, shifted], episodes: 1}
