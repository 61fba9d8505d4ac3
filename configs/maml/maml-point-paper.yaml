# The authors' settings.
model: {policy: {class_path: lit_metarl.nn.AdaptablePolicy, hidden_sizes: [100, 100]}, step_size: 0.5}
data: {tasks_per_batch: 40, task_count: 2000, val_tasks: 40, test_tasks: 40}
trainer: {max_steps: 100, log_every_n_steps: 1}
evaluation: {interval: 20, splits: [val], repeats: 1, greedy: false}
