# Our settings: the learner and the number of steps of mbpo/hopper, with one update per step.
model:
  class_path: lit_metarl.methods.SAC
  init_args:
    learner:
      class_path: lit_metarl.learners.SoftActorCritic
      init_args:
        hidden_sizes: [128, 128]
        learning_rate: 1.5e-3
        target_rate: 0.02
        temperature: 0.2
        target_entropy: -0.333
data:
  class_path: lit_metarl.data.OffPolicyDataModule
  init_args:
    family: hopper
    rollout_steps: 4
    updates_per_rollout: 4
    warm_up_steps: 2000
trainer:
  max_steps: 38000
  log_every_n_steps: 250
evaluation:
  interval: 1900
  splits: [train]
  repeats: 5
plots:
  interval: 38000
latents:
  interval: null
