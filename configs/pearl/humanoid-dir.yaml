# Our settings. docs/pearl.md explains them, and says which have been run at length.
model:
  class_path: lit_metarl.methods.PEARL
  init_args:
    encoder:
      class_path: lit_metarl.nn.ProductEncoder
      init_args: {latent_size: 3, hidden_sizes: [128, 128]}
    learner:
      class_path: lit_metarl.learners.SoftActorCritic
      init_args:
        learning_rate: 1e-3
        decay_updates: 500000
        discount: 0.98
        target_rate: 0.01
        temperature: 0.1
    kl_weight: 0.01
    encoder_learning_rate: 1e-3
    decay_updates: 500000
    standardise: true
data:
  class_path: lit_metarl.data.ContextReplayDataModule
  init_args:
    family: humanoid-dir
    task_count: 100
    warm_up_episodes: 2
    updates_per_round: 500
    tasks_per_round: 12
    prior_episodes: 1
    extra_episodes: 1
    buffer_rows: 3000
    rows_per_task: 16
    context_size: 32
trainer:
  max_steps: 500000
  log_every_n_steps: 250
evaluation:
  interval: 50000
  tasks: 20
  repeats: 1
  prior_episodes: 2
plots:
  interval: 500000
latents:
  interval: null
