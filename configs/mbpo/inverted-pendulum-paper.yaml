# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
model:
  class_path: lit_metarl.methods.MBPO
  init_args:
    dynamics: {class_path: lit_metarl.learners.DynamicsModel}
    learner:
      class_path: lit_metarl.learners.SoftActorCritic
      init_args: {target_entropy: -0.05}
data:
  class_path: lit_metarl.data.ModelBasedDataModule
  init_args:
    family: inverted-pendulum
    updates_per_rollout: 10
    warm_up_steps: 500
    retained_fits: 1
trainer:
  max_steps: 200000
  log_every_n_steps: 250
evaluation:
  interval: 2500
  splits: [train]
  repeats: 1
plots:
  interval: 20000
checkpoints:
  monitor: step
latents:
  interval: null
