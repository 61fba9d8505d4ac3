# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
# Their code also ignores every step at a time limit. `time_limit: mask` would do so here.
model:
  class_path: lit_metarl.methods.VariBAD
  init_args:
    vae:
      class_path: lit_metarl.learners.VAE
      init_args:
        encoder:
          class_path: lit_metarl.nn.TrialEncoder
          init_args:
            sequence: {class_path: lit_metarl.nn.GRU}
            latent_size: 10
        reward_decoder: {class_path: lit_metarl.nn.RewardDecoder}
        prefixes: 100
        decoded_steps: 100
        batches: 10
        max_gradient_norm: 1
    policy:
      class_path: lit_metarl.nn.ActorCritic
      init_args:
        hidden_sizes: [512, 256]
        observation_embedding: null
        latent_embedding: null
        standardise: [observation]
        initialisation: orthogonal
        squash: sample
    learner:
      class_path: lit_metarl.learners.PPO
      init_args:
        epochs: 4
        minibatches: 2
        decay_updates: 7812
        discount: 0.99
        entropy_weight: 0.001
data:
  class_path: lit_metarl.data.OnPolicyDataModule
  init_args:
    family: humanoid-dir
    task_count: 1000
    val_tasks: 0
    test_tasks: train
    rollout_steps: 800
    warm_up_steps: 5000
trainer:
  max_steps: 7812
evaluation:
  interval: 25
  tasks: 16
  repeats: 1
plots:
  interval: 1953
latents:
  interval: null
checkpoints:
  monitor: step
