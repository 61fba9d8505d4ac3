# The authors' settings. Score it at last.ckpt.
model:
  class_path: lit_metarl.methods.UNICORN
  init_args:
    encoder: {class_path: lit_metarl.nn.NoisyEncoder}
    encoder_loss: {class_path: lit_metarl.nn.MetricLoss}
    learner:
      class_path: lit_metarl.learners.SoftActorCritic
      init_args: {temperature: 1e-9, target_entropy: null}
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
  max_steps: 200000
evaluation:
  protocols: [offline, shifted]
  episodes: 1
