# Our settings. docs/mujoco.md says which have been run at length.
model:
  class_path: lit_metarl.methods.FOCAL
  init_args:
    encoder:
      class_path: lit_metarl.nn.MeanEncoder
      init_args: {latent_size: 16, hidden_sizes: [128, 128], initialisation: fan_in}
    encoder_loss: {class_path: lit_metarl.nn.MetricLoss, init_args: {decorrelation: 50}}
    encoder_learning_rate: 1e-3
    encoder_updates: 1500
    next_observation_in_context: true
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
    data_dir: data/hopper-params
    family: hopper-params
    task_list: csro
    task_count: 40
    steps: last
    tasks_per_batch: 32
    rows_per_task: 8
    context_size: 64
trainer:
  max_steps: 40000
evaluation:
  interval: 4000
  repeats: 1
  episodes: 1
