# The authors' settings.
model: {policy: {class_path: lit_metarl.nn.AdaptablePolicy, activation: tanh, initial_std: 0.1, output_scale: 0.1}}
data: {tasks_per_batch: 40}
trainer: {max_steps: 1001, log_every_n_steps: 1}
evaluation: {interval: 100, splits: [val], repeats: 1, greedy: false}
