# The authors' settings. Score it at last.ckpt.
model:
  class_path: lit_metarl.methods.CORRO
  init_args:
    encoder: {class_path: lit_metarl.nn.UnitEncoder}
    negatives: {class_path: lit_metarl.nn.GeneratedOutcomes}
    learner:
      class_path: lit_metarl.learners.SoftActorCritic
      init_args: {temperature: 0.2, target_entropy: null}
data:
  class_path: lit_metarl.data.OfflineDataModule
  init_args:
    data_dir: data/cheetah-vel
    standardise: []  # As the authors' code reads the logs.
    family: cheetah-vel
    val_tasks: 0
    test_tasks: 0.5
    context_size: 200
    consecutive_contexts: true
trainer:
  max_steps: 420000
evaluation:
  protocols: [offline, shifted]
  episodes: 1
