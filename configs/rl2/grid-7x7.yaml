# Our settings. docs/rl2.md explains them.
model:
  class_path: lit_metarl.methods.RL2
  init_args:
    encoder:
      class_path: lit_metarl.nn.TrialEncoder
      init_args:
        sequence: {class_path: lit_metarl.nn.LSTM, init_args: {hidden_size: 64}}
        latent_size: 32
        action_embedding: 0
        reward_embedding: 8
    policy:
      class_path: lit_metarl.nn.ActorCritic
      init_args:
        hidden_sizes: [64]
        observation_embedding: 32
        latent_embedding: null
        standardise: []
        activation: relu
        clock: true
    learner:
      class_path: lit_metarl.learners.PPO
      init_args:
        learning_rate: 3e-3
        decay_updates: 800
        clip: 0.2
        clip_value: false
        time_limit: terminal
        minibatch_of: environments
        minibatches: 8
        gae_lambda: 0.8
        entropy_weight: 0.15
    rectify: false
data:
  class_path: lit_metarl.data.OnPolicyDataModule
  init_args:
    family: {class_path: lit_metarl.envs.Grid7x7, init_args: {view: centred}}
    episodes: 4
    environments: 128
trainer:
  max_steps: 800
evaluation:
  interval: 50
  repeats: 1
plots:
  interval: 400
checkpoints:
  monitor: step
