# Our settings. docs/mujoco.md says which have been run at length.
model:
  class_path: lit_metarl.methods.VariBAD
  init_args:
    vae:
      class_path: lit_metarl.learners.VAE
      init_args:
        encoder:
          class_path: lit_metarl.nn.TrialEncoder
          init_args:
            sequence: {class_path: lit_metarl.nn.LSTM, init_args: {hidden_size: 64, truncation: 50}}
            latent_size: 4
        reward_decoder:
          class_path: lit_metarl.nn.RewardDecoder
          init_args: {observation_embedding: null, action_embedding: null}
        kl_weight: 0.1
        prefixes: 16
        decoded_steps: 32
        trials_per_batch: 16
        batches: 2
        learning_rate: 3e-3
        decay_updates: 300
        max_gradient_norm: 10
    policy:
      class_path: lit_metarl.nn.ActorCritic
      init_args:
        observation_embedding: null
        latent_embedding: null
        clip: 10
        activation: relu
        squash: mean
        initial_std: 0.6
    learner:
      class_path: lit_metarl.learners.PPO
      init_args:
        learning_rate: 1e-3
        decay_updates: 300
        clip: 0.2
        clip_value: false
        minibatches: 8
        discount: 0.95
        entropy_weight: 0
data:
  class_path: lit_metarl.data.OnPolicyDataModule
  init_args:
    family: cheetah-vel
    environments: 64
    rollout_steps: 200
    buffer_trials: 1000
trainer:
  max_steps: 300
evaluation:
  interval: 30
  tasks: 20
  repeats: 1
plots:
  interval: 300
latents:
  interval: null
