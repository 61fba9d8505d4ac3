# Our settings. docs/mujoco.md says which have been run at length.
model:
  class_path: lit_metarl.methods.FOCAL
  init_args:
    encoder:
      class_path: lit_metarl.nn.MeanEncoder
      init_args: {latent_size: 4, hidden_sizes: [128, 128], initialisation: fan_in}
    encoder_loss: {class_path: lit_metarl.nn.MetricLoss}
    encoder_learning_rate: 1e-3
    encoder_updates: 1500
    learner:
      class_path: lit_metarl.learners.BRAC
      init_args:
        hidden_sizes: [256, 256]
        initialisation: fan_in
        learning_rate: 1e-3
        decay_updates: 40000
        discount: 0.97
        reward_scale: 1
        temperature: 0.003
        target_rate: 0.02
        output_penalty: 1e-5
        cloning_weight: 100
data:
  class_path: lit_metarl.data.OfflineDataModule
  init_args:
    data_dir: data/cheetah-dir
    family: cheetah-dir
    task_list: focal
    task_count: 2
    val_tasks: 0
    test_tasks: train
    steps: last
    rows_per_task: 16
    context_size: 64
trainer:
  max_steps: 40000
evaluation:
  interval: 4000
  repeats: 1
  episodes: 1
