# Stack this on focal.yaml. It says what the files of write_logs.py do not.
data:
  init_args:
    data_dir: data/cart-logs
    family: {class_path: cart.Cart, init_args: {metre: 1000}}
    action_bounds: [-1000, 1000]
    task_parameters:
      [-1000, -900, -800, -700, -600, -500, -400, -300, -200, -100, 0, 100, 200, 300, 400, 500, 600, 700, 800, 900, 1000]
