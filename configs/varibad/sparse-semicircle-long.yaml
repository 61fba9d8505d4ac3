# varibad/sparse-semicircle, for twice as long.
model:
  class_path: lit_metarl.methods.VariBAD
  init_args:
    vae:
      class_path: lit_metarl.learners.VAE
      init_args:
        encoder:
          class_path: lit_metarl.nn.TrialEncoder
          init_args:
            sequence: {class_path: lit_metarl.nn.LSTM, init_args: {hidden_size: 48}}
            latent_size: 8
            action_embedding: 0
            observation_embedding: 24
            reward_embedding: 8
        reward_decoder:
          class_path: lit_metarl.nn.RewardDecoder
          init_args: {observation_embedding: null, action_embedding: 0, previous_observation: false}
        kl_weight: 0.03
        prefixes: 16
        decoded_steps: 32
        trials_per_batch: 16
        batches: 6
        learning_rate: 4e-3
        decay_updates: 800
        max_gradient_norm: 10
    policy:
      class_path: lit_metarl.nn.ActorCritic
      init_args:
        hidden_sizes: [64, 64]
        observation_embedding: 32
        latent_embedding: 32
        activation: relu
        squash: mean
        initial_std: 0.7
        clock: true
    learner:
      class_path: lit_metarl.learners.PPO
      init_args:
        learning_rate: 2e-3
        decay_updates: 800
        clip: 0.2
        clip_value: false
        time_limit: terminal
        minibatches: 16
        discount: 0.98
data:
  class_path: lit_metarl.data.OnPolicyDataModule
  init_args:
    family: sparse-semicircle
    episodes: 3
    environments: 128
    buffer_trials: 2000
trainer:
  max_steps: 800
evaluation:
  interval: 40
  repeats: 1
plots:
  interval: 800
