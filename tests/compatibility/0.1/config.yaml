model:
  class_path: lit_metarl.methods.FOCAL
  init_args:
    encoder:
      class_path: lit_metarl.nn.AttentionEncoder
      init_args: {latent_size: 2, hidden_sizes: [4]}
    learner:
      class_path: lit_metarl.learners.BRAC
      init_args: {mode: value, hidden_sizes: [4], learning_rate: 1e-2, alpha: 1}
    sparse_context: true
data:
  class_path: lit_metarl.data.OfflineDataModule
  init_args: {data_dir: dataset, tasks_per_batch: 4, rows_per_task: 8, context_size: 8}
trainer: {max_steps: 4, accelerator: cpu}
evaluation: {repeats: 2, episodes: 2}
plots: {interval: null}
