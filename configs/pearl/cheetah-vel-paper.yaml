# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
model:
  encoder: {class_path: lit_metarl.nn.ProductEncoder}
  learner: {class_path: lit_metarl.learners.BRAC, hidden_sizes: [300, 300, 300], initialisation: fan_in, max_log_std: 2}
data: {task_count: 130, val_tasks: 0, test_tasks: 30, shuffle_tasks: false}
trainer: {max_steps: 1000000, log_every_n_steps: 250}
evaluation: {interval: 2000, tasks: 30, repeats: 1, prior_episodes: 2}
checkpoints: {monitor: step}
