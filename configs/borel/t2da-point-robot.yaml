model:
  vae:
    encoder: {sequence: {class_path: lit_metarl.nn.RecursiveLeastSquares, unknowns: 5, hidden_sizes: [16]}}
    kl_weight: 0.02
  relabel_for_learner: 1
  learner: {discount: 0.5, q_weight: 100}
  relabel_for_vae: default
data: {rows_per_task: 32}
evaluation: {splits: [val], interval: default}
