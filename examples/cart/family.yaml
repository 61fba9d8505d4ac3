# Stack this on an on-policy config for a small family, such as varibad/semicircle.
data:
  init_args:
    family: {class_path: cart.Cart}
    task_count: 21
evaluation:
  repeats: 10
# Two validation tasks are too few to choose by.
checkpoints:
  monitor: step
