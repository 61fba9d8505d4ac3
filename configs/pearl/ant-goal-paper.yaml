# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
model:
  class_path: lit_metarl.methods.PEARL
  init_args:
    encoder: {class_path: lit_metarl.nn.ProductEncoder}
    learner:
      class_path: lit_metarl.learners.BRAC
      init_args: {hidden_sizes: [300, 300, 300], initialisation: fan_in, max_log_std: 2}
    kl_weight: 10
data:
  class_path: lit_metarl.data.ContextReplayDataModule
  init_args:
    family: ant-goal
    task_count: 180
    val_tasks: 0
    test_tasks: 30
    shuffle_tasks: false
    updates_per_round: 4000
    tasks_per_batch: 10
    context_size: 256
trainer:
  max_steps: 2000000
  log_every_n_steps: 250
evaluation:
  interval: 4000
  tasks: 30
  repeats: 1
  prior_episodes: 2
checkpoints:
  monitor: step
