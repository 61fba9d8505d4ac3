# Our settings: the learner and the number of steps of mbpo/inverted-pendulum, with one update per step.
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
        target_entropy: -0.05
data:
  class_path: lit_metarl.data.OffPolicyDataModule
  init_args:
    family: inverted-pendulum
    rollout_steps: 4
    updates_per_rollout: 4
    warm_up_steps: 500
trainer:
  max_steps: 7000
evaluation:
  interval: 700
  splits: [train]
  repeats: 5
plots:
  interval: 7000
latents:
  interval: null
