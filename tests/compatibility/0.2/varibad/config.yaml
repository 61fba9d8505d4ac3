model:
  class_path: lit_metarl.methods.VariBAD
  init_args:
    vae:
      class_path: lit_metarl.learners.VAE
      init_args:
        encoder:
          class_path: lit_metarl.nn.TrialEncoder
          init_args:
            sequence:
              class_path: lit_metarl.nn.GRU
              init_args:
                hidden_size: 8
                truncation: null
            latent_size: 3
            action_embedding: 4
            observation_embedding: 4
            reward_embedding: 4
        reward_decoder:
          class_path: lit_metarl.nn.RewardDecoder
          init_args:
            hidden_sizes:
            - 8
            observation_embedding: 32
            action_embedding: 16
            previous_observation: true
            dropout: 0.0
            weight: 1.0
        state_decoder:
          class_path: lit_metarl.nn.StateDecoder
          init_args:
            hidden_sizes:
            - 8
            observation_embedding: 32
            action_embedding: 16
            difference: false
            weight: 1.0
        task_decoder:
          class_path: lit_metarl.nn.TaskDecoder
          init_args:
            hidden_sizes:
            - 8
            target: parameters
            weight: 1.0
        kl_weight: 1.0
        kl_to: previous
        prefixes: 4
        decoded_steps: 3
        decode: whole
        average_over: []
        decoder_input: sample
        trials_per_batch: 3
        batches: 2
        learning_rate: 0.001
        decay_updates: null
        max_gradient_norm: 1
    policy:
      class_path: lit_metarl.nn.ActorCritic
      init_args:
        hidden_sizes:
        - 8
        observation_embedding: 4
        latent_embedding: 4
        standardise:
        - observation
        - latent
        clip: null
        activation: tanh
        initialisation: normc
        squash: none
        initial_std: 1.0
        clock: false
    learner:
      class_path: lit_metarl.learners.PPO
      init_args:
        learning_rate: 0.0007
        encoder_learning_rate: null
        decay_updates: null
        discount: 0.97
        gae_lambda: 0.9
        entropy_weight: 0.01
        value_weight: 0.5
        max_gradient_norm: 0.5
        encoder_max_gradient_norm: 0.5
        scale_rewards: true
        time_limit: bootstrap
        epochs: 2
        minibatches: 2
        minibatch_of: steps
        clip: 0.1
        clip_value: true
    policy_input: sample
    rl_trains_encoder: true
    pretraining_updates: 2
data:
  class_path: lit_metarl.data.OnPolicyDataModule
  init_args:
    family:
      class_path: lit_metarl.envs.PointRobot
      init_args:
        horizon: 3
    episodes: 2
    environments: 8
    rollout_steps: 5
    warm_up_steps: 0
    buffer_trials: 5
    task_list: null
    task_count: 11
    train_tasks: null
    val_tasks: null
    test_tasks: null
    shuffle_tasks: true
    task_seed: 0
trainer:
  max_steps: 4
  precision: 64-true
  accelerator: cpu
evaluation:
  repeats: 1
  episodes: 2
plots:
  interval: null
latents:
  interval: null
