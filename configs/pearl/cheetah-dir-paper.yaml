# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
model:
  class_path: lit_metarl.methods.PEARL
  init_args:
    encoder: {class_path: lit_metarl.nn.ProductEncoder}
    learner:
      class_path: lit_metarl.learners.BRAC
      init_args: {hidden_sizes: [300, 300, 300], initialisation: fan_in, max_log_std: 2}
    kl_weight: 0.4
data:
  class_path: lit_metarl.data.ContextReplayDataModule
  init_args:
    family: cheetah-dir
    prior_episodes: 5
    extra_episodes: 5
    tasks_per_batch: 4
    context_size: 256
trainer:
  max_steps: 1000000
  log_every_n_steps: 250
evaluation:
  interval: 2000
  tasks: 30
  repeats: 4
  prior_episodes: 2
checkpoints:
  monitor: step
