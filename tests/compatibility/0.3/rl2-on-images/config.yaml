seed_everything: 0
model:
  class_path: lit_metarl.methods.RL2
  init_args:
    encoder:
      class_path: lit_metarl.nn.TrialEncoder
      init_args:
        sequence:
          class_path: lit_metarl.nn.GRU
          init_args:
            hidden_size: 4
            truncation: null
        latent_size: 2
        action_embedding: 2
        observation_embedding: 2
        reward_embedding: 2
    policy:
      class_path: lit_metarl.nn.ActorCritic
      init_args:
        hidden_sizes:
        - 4
        observation_embedding: 2
        latent_embedding: 2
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
        minibatches: 1
        minibatch_of: steps
        clip: 0.1
        clip_value: true
    rectify: true
data:
  class_path: lit_metarl.data.OnPolicyDataModule
  init_args:
    family:
      class_path: lit_metarl.envs.GymnasiumFamily
      init_args:
        env: tests.spaces:Panel
        arguments:
          actions: Discrete
          observations: image
        tasks: null
        task_bounds:
        - target: -1
        - target: 1
        task_sampler: null
        task_setter: null
        horizon: 3
        has_success: null
        termination: null
        check_tasks: true
    episodes: 2
    environments: 2
    rollout_steps: 4
    warm_up_steps: 0
    buffer_trials: 10000
    task_list: null
    task_count: 5
    train_tasks: null
    val_tasks: null
    test_tasks: null
    shuffle_tasks: true
    task_seed: 0
trainer:
  max_steps: 4
  log_every_n_steps: 50
  precision: 32-true
evaluation:
  interval: 1000
  protocols:
  - offline
  - online
  splits:
  - train
  - val
  - test
  tasks: null
  repeats: 1
  episodes: 2
  prior_episodes: 0
  context_rows: null
  greedy: true
  family: null
  save_trajectories: false
  context_sizes: []
  probe: false
  out_of_distribution: false
latents:
  interval: 10000
  contexts: 8
plots:
  interval: null
videos:
  interval: null
  task: null
  format: mp4
graphs:
  capture: false
  compile: false
checkpoints:
  seconds: 60.0
  interval: 10000
  monitor: null
  mode: null
