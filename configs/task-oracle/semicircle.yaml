# Our settings. docs/baselines.md explains them.
model:
  class_path: lit_metarl.methods.TaskOracle
  init_args:
    policy:
      class_path: lit_metarl.nn.ActorCritic
      init_args:
        hidden_sizes: [64, 64]
        observation_embedding: null
        latent_embedding: null
        activation: relu
        clock: true
    learner:
      class_path: lit_metarl.learners.PPO
      init_args:
        learning_rate: 3e-3
        decay_updates: 100
        clip: 0.2
        clip_value: false
        time_limit: terminal
        discount: 0.9
data:
  class_path: lit_metarl.data.OnPolicyDataModule
  init_args:
    family: semicircle
    episodes: 1
    environments: 256
trainer:
  max_steps: 100
evaluation:
  interval: 25
  repeats: 1
plots:
  interval: 50
