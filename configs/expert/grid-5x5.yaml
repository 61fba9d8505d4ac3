# Our settings. docs/baselines.md explains them.
# train_tasks names the one goal: 20 is the far corner.
model:
  class_path: lit_metarl.methods.TaskBlind
  init_args:
    policy:
      class_path: lit_metarl.nn.ActorCritic
      init_args:
        hidden_sizes: [64, 64]
        observation_embedding: null
        latent_embedding: null
        standardise: []
        activation: relu
        clock: true
    learner:
      class_path: lit_metarl.learners.PPO
      init_args:
        learning_rate: 3e-3
        decay_updates: 50
        clip: 0.2
        clip_value: false
        time_limit: terminal
        discount: 0.95
        entropy_weight: 0.05
data:
  class_path: lit_metarl.data.OnPolicyDataModule
  init_args:
    family: {class_path: lit_metarl.envs.Grid5x5, init_args: {view: one_hot}}
    episodes: 4
    environments: 128
    train_tasks: [20]
    test_tasks: train
trainer:
  max_steps: 50
evaluation:
  interval: 25
  repeats: 1
plots:
  interval: 25
