# Longer than `varibad/grid-5x5`, and with a discount under which the second episode weighs more on the search.
model:
  class_path: lit_metarl.methods.VariBAD
  init_args:
    vae:
      class_path: lit_metarl.learners.VAE
      init_args:
        encoder:
          class_path: lit_metarl.nn.TrialEncoder
          init_args:
            sequence: {class_path: lit_metarl.nn.LSTM, init_args: {hidden_size: 64}}
            latent_size: 12
            action_embedding: 0
            observation_embedding: null
            reward_embedding: 8
        reward_decoder: {class_path: lit_metarl.nn.CellDecoder, init_args: {hidden_sizes: [64]}}
        kl_weight: 0.03
        trials_per_batch: 12
        batches: 4
        learning_rate: 0.012
        max_gradient_norm: 100
        decay_updates: 1280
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
        decay_updates: 1280
        clip: 0.2
        clip_value: false
        time_limit: terminal
        discount: 0.98
        entropy_weight: 0.15
data:
  class_path: lit_metarl.data.OnPolicyDataModule
  init_args:
    family: {class_path: lit_metarl.envs.Grid5x5, init_args: {view: one_hot}}
    episodes: 4
    environments: 160
    buffer_trials: 1000
trainer:
  max_steps: 1280
evaluation:
  interval: 80
  repeats: 1
plots:
  interval: 1280
