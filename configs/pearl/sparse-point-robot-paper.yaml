# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
# They collect 45 posterior episodes, which is too few for one context.
model:
  class_path: lit_metarl.methods.PEARL
  init_args:
    encoder: {class_path: lit_metarl.nn.ProductEncoder}
    learner:
      class_path: lit_metarl.learners.BRAC
      init_args:
        hidden_sizes: [300, 300, 300]
        initialisation: fan_in
        discount: 0.9
        reward_scale: 100
        max_log_std: 2
    kl_weight: 16
    sparse_context: true
data:
  class_path: lit_metarl.data.ContextReplayDataModule
  init_args:
    family: sparse-point-robot
    task_count: 100
    val_tasks: 0
    test_tasks: 20
    updates_per_round: 1000
    tasks_per_round: 10
    prior_episodes: 5
    posterior_episodes: 47
    extra_episodes: 0
    context_size: 1024
trainer:
  max_steps: 500000
  log_every_n_steps: 250
evaluation:
  tasks: 30
  repeats: 2
  episodes: 20
  prior_episodes: 5
checkpoints:
  monitor: step
