# The authors' settings. Score it at last.ckpt.
model:
  encoder: {class_path: lit_metarl.nn.UnitEncoder}
  # Batches of 16 × 8 rows, for 100 passes over 20 tasks of 20,000 rows.
  negatives: {class_path: lit_metarl.nn.GeneratedOutcomes, rows_per_task: 8, updates: 312500}
  learner: {class_path: lit_metarl.learners.SoftActorCritic, temperature: 0.2, target_entropy: null}
  decay: false
  anchors_per_task: 4
  updates_per_draw: 200
# The authors' code does not standardise the logs.
data: {standardise: [], train_tasks: 20, val_tasks: 0, test_tasks: 20, context_size: 200, episode_contexts: true}
trainer: {max_steps: 712500}
evaluation: {protocols: [offline, shifted], episodes: 1}
