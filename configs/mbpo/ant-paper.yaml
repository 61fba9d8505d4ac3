# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
# Their configs do not say when to stop, so the length is ours.
model:
  class_path: lit_metarl.methods.MBPO
  init_args:
    dynamics: {class_path: lit_metarl.learners.DynamicsModel}
    learner:
      class_path: lit_metarl.learners.SoftActorCritic
      init_args: {target_entropy: -0.5}
data:
  class_path: lit_metarl.data.ModelBasedDataModule
  init_args:
    family: ant
    updates_per_rollout: 20
    schedule: [25000, 105000, 1, 25]
trainer:
  max_steps: 6000000
  log_every_n_steps: 250
evaluation:
  interval: 20000
  splits: [train]
  repeats: 1
plots:
  interval: 600000
checkpoints:
  monitor: step
  seconds: 900
latents:
  interval: null
