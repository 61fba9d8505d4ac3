# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
model:
  class_path: lit_metarl.methods.PEARL
  init_args:
    encoder: {class_path: lit_metarl.nn.ProductEncoder}
    learner:
      class_path: lit_metarl.learners.BRAC
      init_args:
        hidden_sizes: [300, 300, 300]
        initialisation: fan_in
        reward_scale: 100
        max_log_std: 2
data:
  class_path: lit_metarl.data.ContextReplayDataModule
  init_args:
    family: point-robot
    task_count: 100
    val_tasks: 0
    test_tasks: 20
    shuffle_tasks: false
    updates_per_round: 1000
    prior_episodes: 10
    extra_episodes: 10
    context_size: 64
trainer:
  max_steps: 500000
  log_every_n_steps: 250
evaluation:
  tasks: 30
  repeats: 2
  prior_episodes: 1
checkpoints:
  monitor: step
