# Our settings: the learner and the number of steps of mbpo/walker, with one update per step.
model:
  class_path: lit_metarl.methods.SAC
  init_args:
    learner:
      class_path: lit_metarl.learners.SoftActorCritic
      init_args:
        learning_rate: 5e-4
        target_rate: 0.01
        temperature: 0.2
        target_entropy: -0.5
data:
  class_path: lit_metarl.data.OffPolicyDataModule
  init_args:
    family: walker
    rollout_steps: 4
    updates_per_rollout: 4
trainer:
  max_steps: 195000
  log_every_n_steps: 250
evaluation:
  interval: 19500
  splits: [train]
  repeats: 5
plots:
  interval: 195000
latents:
  interval: null
