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
        hidden_sizes: [128]
        observation_embedding: 0
        latent_embedding: null
        standardise: []
    learner: {class_path: lit_metarl.learners.PPO, init_args: {minibatches: 1, clip: 0.05}}
data:
  class_path: lit_metarl.data.OnPolicyDataModule
  init_args:
    family: walker-params
    task_count: 1000
    val_tasks: 0
    test_tasks: train
    rollout_steps: 200
trainer:
  max_steps: 31250
evaluation:
  interval: 25
  tasks: 16
  repeats: 1
plots:
  interval: 7812
latents:
  interval: null
checkpoints:
  monitor: step
