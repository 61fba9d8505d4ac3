# ldm/grid-7x7, for twice as long.
model:
  class_path: lit_metarl.methods.LDM
  init_args:
    vae:
      class_path: lit_metarl.learners.VAE
      init_args:
        encoder:
          class_path: lit_metarl.nn.TrialEncoder
          init_args:
            sequence: {class_path: lit_metarl.nn.LSTM, init_args: {hidden_size: 32}}
            latent_size: 4
            action_embedding: 0
            observation_embedding: 16
            reward_embedding: 8
        reward_decoder: {class_path: lit_metarl.nn.GoalDecoder}
        kl_weight: 0.1
        prefixes: 8
        decoded_steps: 32
        decode: past
        trials_per_batch: 16
        batches: 4
        learning_rate: 0.01
        decay_updates: 1600
        max_gradient_norm: 50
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
        decay_updates: 1600
        clip: 0.2
        clip_value: false
        time_limit: terminal
        minibatch_of: environments
        minibatches: 8
        gae_lambda: 0.8
        entropy_weight: 0.15
    mixture_workers: 88
    mixture_of: finished
    mixture_size: 2
data:
  class_path: lit_metarl.data.OnPolicyDataModule
  init_args:
    family: {class_path: lit_metarl.envs.Grid7x7, init_args: {view: centred}}
    episodes: 4
    environments: 128
    buffer_trials: 2000
trainer:
  max_steps: 1600
evaluation:
  interval: 100
  repeats: 1
plots:
  interval: 800
checkpoints:
  monitor: step
