# Stack this on a grid-7x7 config to tune it. That grid has no validation goals, so this is a smaller one
# of the same kind: two rings of training goals, and the cells between them held out.
data:
  init_args:
    family:
      class_path: lit_metarl.envs.Grid
      init_args: {size: 6, horizon: 22, train_rings: [2, 5], val_rings: [3, 4], view: centred}
evaluation:
  splits: [train, val]
