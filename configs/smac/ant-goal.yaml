# Our settings. docs/smac.md explains them, and says which have been run at length.
model:
  class_path: lit_metarl.methods.SMAC
  init_args:
    redraw: episode
    encoder:
      class_path: lit_metarl.nn.ProductEncoder
      init_args: {latent_size: 6, hidden_sizes: [64, 64]}
    learner:
      class_path: lit_metarl.learners.AWAC
      init_args:
        hidden_sizes: [256, 256]
        learning_rate: 1e-3
        decay_updates: 100000
        discount: 0.95
        reward_scale: 1
        target_rate: 0.01
        advantage_scale: 1
    offline_updates: 20000
    kl_weight: 1e-4
    encoder_learning_rate: 1e-3
    encoder_decay: true
data:
  class_path: lit_metarl.data.SelfLabellingDataModule
  init_args:
    data_dir: data/ant-goal
    family:
      class_path: lit_metarl.envs.AntGoal
      init_args: {observe_contacts: false}
    rows_per_task: 16
    context_size: 64
    updates_per_round: 500
    tasks_per_round: 10
    prior_episodes: 1
    extra_episodes: 1
    buffer_rows: 50000
trainer:
  max_steps: 100000
  log_every_n_steps: 250
evaluation:
  interval: 10000
  protocols: [online, offline, buffer]
  prior_episodes: 1
  tasks: 20
  repeats: 1
plots:
  interval: 100000
