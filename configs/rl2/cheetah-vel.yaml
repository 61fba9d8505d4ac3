# Our settings. docs/mujoco.md says which have been run at length.
model:
  class_path: lit_metarl.methods.RL2
  init_args:
    encoder:
      class_path: lit_metarl.nn.TrialEncoder
      init_args:
        sequence: {class_path: lit_metarl.nn.LSTM, init_args: {hidden_size: 64, truncation: 50}}
        latent_size: 16
    policy:
      class_path: lit_metarl.nn.ActorCritic
      init_args:
        observation_embedding: null
        latent_embedding: null
        clip: 10
        activation: relu
        squash: mean
        initial_std: 0.6
        standardise: [observation]
    learner:
      class_path: lit_metarl.learners.PPO
      init_args:
        learning_rate: 1e-3
        decay_updates: 3000
        clip: 0.2
        clip_value: false
        minibatches: 8
        discount: 0.95
        entropy_weight: 0
        minibatch_of: environments
    rectify: false
data:
  class_path: lit_metarl.data.OnPolicyDataModule
  init_args:
    family: cheetah-vel
    environments: 64
    rollout_steps: 200
trainer:
  max_steps: 3000
evaluation:
  interval: 100
  tasks: 20
  repeats: 1
plots:
  interval: 750
latents:
  interval: null
