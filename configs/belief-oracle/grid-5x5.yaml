# Our settings. docs/baselines.md explains them.
model:
  class_path: lit_metarl.methods.BeliefOracle
  init_args:
    policy:
      class_path: lit_metarl.nn.ActorCritic
      init_args:
        hidden_sizes: [64, 64]
        observation_embedding: null
        latent_embedding: null
        standardise: [latent]
        activation: relu
        clock: true
    learner:
      class_path: lit_metarl.learners.PPO
      init_args:
        learning_rate: 3e-3
        decay_updates: 400
        clip: 0.2
        clip_value: false
        time_limit: terminal
        discount: 0.95
        entropy_weight: 0.15
data:
  class_path: lit_metarl.data.OnPolicyDataModule
  init_args:
    family: {class_path: lit_metarl.envs.Grid5x5, init_args: {view: one_hot}}
    episodes: 4
    environments: 128
trainer:
  max_steps: 400
evaluation:
  interval: 50
  repeats: 1
plots:
  interval: 200
