# The authors' settings. Score it at last.ckpt.
model:
  encoder: {class_path: lit_metarl.nn.UnitEncoder}
  negatives: {class_path: lit_metarl.nn.GeneratedOutcomes}
  learner: {class_path: lit_metarl.learners.SoftActorCritic, temperature: 0.2, target_entropy: null}
# The authors' code does not standardise the logs.
data: {standardise: [], val_tasks: 0, test_tasks: 0.5, context_size: 200, consecutive_contexts: true}
trainer: {max_steps: 420000}
evaluation: {protocols: [offline, shifted], episodes: 1}
