# Our settings. docs/baselines.md explains them.
# As LDM's oracles, it trains on the test goals too.
model:
  class_path: lit_metarl.methods.TaskOracle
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
        decay_updates: 150
        clip: 0.2
        clip_value: false
        time_limit: terminal
        discount: 0.9
        entropy_weight: 0.15
data:
  class_path: lit_metarl.data.OnPolicyDataModule
  init_args:
    family: {class_path: lit_metarl.envs.Grid7x7, init_args: {view: centred}}
    episodes: 4
    environments: 128
    test_tasks: train
trainer:
  max_steps: 150
evaluation:
  interval: 25
  repeats: 1
plots:
  interval: 75
