# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
# Their data is a PEARL run's replay of 100 tasks and 20 held out, and their first phase has 128 rows per task.
# They score logged contexts otherwise than own ones. docs/methods/smac.md has the command for that.
model: {encoder: {class_path: lit_metarl.nn.ProductEncoder}, learner: {class_path: lit_metarl.learners.AWAC}}
# The authors' code does not standardise the logs.
data: {standardise: [], val_tasks: 0, tasks_per_batch: 4, context_size: 64}
trainer: {max_steps: 866000, log_every_n_steps: 250}
evaluation: {interval: 16000, protocols: [online], tasks: 20, repeats: 4, prior_episodes: 2}
checkpoints: {monitor: step}
