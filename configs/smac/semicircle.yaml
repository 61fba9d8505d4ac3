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
        hidden_sizes: [64, 64]
        learning_rate: 3e-3
        decay_updates: 18000
        discount: 0.5
        reward_scale: 0.5
        target_rate: 0.05
        advantage_scale: 0.05
    offline_updates: 9000
    online_q_weight: 100
    kl_weight: 1e-4
    encoder_learning_rate: 4e-3
    encoder_decay: true
data:
  class_path: lit_metarl.data.SelfLabellingDataModule
  init_args:
    data_dir: data/semicircle
    family: semicircle
    consecutive_contexts: true
    tasks_per_batch: 48
    rows_per_task: 6
    context_size: 60
    updates_per_round: 200
    tasks_per_round: 70
    prior_episodes: 1
    posterior_episodes: 3
    extra_episodes: 0
trainer:
  max_steps: 18000
evaluation:
  interval: 3000
  protocols: [online, offline, buffer]
  prior_episodes: 1
  episodes: 6
plots:
  interval: 18000
