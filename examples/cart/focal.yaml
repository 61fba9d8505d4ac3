model:
  class_path: lit_metarl.methods.FOCAL
  init_args:
    encoder:
      class_path: lit_metarl.nn.MeanEncoder
      init_args: {latent_size: 2, hidden_sizes: [64, 64], initialisation: fan_in}
    encoder_learning_rate: 2e-3
    encoder_updates: 400
    learner:
      class_path: lit_metarl.learners.BRAC
      init_args:
        hidden_sizes: [64, 64]
        initialisation: fan_in
        learning_rate: 5e-3
        decay_updates: 1500
        discount: 0.8
        reward_scale: 1
        temperature: 0.003
        target_rate: 0.05
        output_penalty: 1e-5
        cloning_weight: 10
data:
  class_path: lit_metarl.data.OfflineDataModule
  init_args:
    data_dir: data/cart
    family: {class_path: cart.Cart}
    steps: last
    rows_per_task: 16
    context_size: 100
trainer:
  max_steps: 1500
evaluation:
  interval: 250
  protocols: [offline]
  episodes: 1
  context_rows: 100
# Two validation tasks are too few to choose by.
checkpoints:
  monitor: step
