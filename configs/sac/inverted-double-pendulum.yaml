# Our settings: the learner and the number of steps of mbpo/inverted-double-pendulum, with one update per step.
model:
  class_path: lit_metarl.methods.SAC
  init_args:
    learner:
      class_path: lit_metarl.learners.SoftActorCritic
      init_args:
        hidden_sizes: [64, 64]
        learning_rate: 2e-3
        discount: 0.98
        target_rate: 0.02
        temperature: 0.2
        target_entropy: -0.5
data:
  class_path: lit_metarl.data.OffPolicyDataModule
  init_args:
    family: inverted-double-pendulum
    rollout_steps: 4
    updates_per_rollout: 4
    warm_up_steps: 500
trainer:
  max_steps: 19500
evaluation:
  interval: 1950
  splits: [train]
  repeats: 5
plots:
  interval: 19500
latents:
  interval: null
