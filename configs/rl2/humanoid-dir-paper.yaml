# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
# Their code also ignores every step at a time limit. `time_limit: mask` would do so here.
model:
  class_path: lit_metarl.methods.RL2
  init_args:
    encoder:
      class_path: lit_metarl.nn.TrialEncoder
      init_args:
        sequence: {class_path: lit_metarl.nn.GRU}
        latent_size: 128
    policy:
      class_path: lit_metarl.nn.ActorCritic
      init_args:
        observation_embedding: 0
        latent_embedding: null
        standardise: []
        initialisation: orthogonal
        squash: sample
    learner:
      class_path: lit_metarl.learners.PPO
      init_args:
        epochs: 4
        minibatches: 2
        encoder_learning_rate: 1e-3
        encoder_max_gradient_norm: 1
        scale_rewards: false
        decay_updates: 15625
        discount: 0.99
        entropy_weight: 0.001
    rectify: false
data:
  class_path: lit_metarl.data.OnPolicyDataModule
  init_args:
    family: humanoid-dir
    task_count: 1000
    val_tasks: 0
    test_tasks: train
    rollout_steps: 400
    warm_up_steps: 5000
trainer:
  max_steps: 15625
evaluation:
  interval: 25
  tasks: 16
  repeats: 1
plots:
  interval: 3906
latents:
  interval: null
checkpoints:
  monitor: step
