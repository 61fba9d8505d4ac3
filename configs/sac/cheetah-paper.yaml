# The settings of SAC's authors, with a million steps. best.ckpt follows the last checkpoint.
model:
  class_path: lit_metarl.methods.SAC
  init_args:
    learner: {class_path: lit_metarl.learners.SoftActorCritic}
    standardise: false
data:
  class_path: lit_metarl.data.OffPolicyDataModule
  init_args:
    family: cheetah
trainer:
  max_steps: 1000000
  log_every_n_steps: 250
evaluation:
  interval: 5000
  splits: [train]
plots:
  interval: 100000
checkpoints:
  monitor: step
latents:
  interval: null
