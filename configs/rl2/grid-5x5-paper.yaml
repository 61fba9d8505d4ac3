# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
model:
  class_path: lit_metarl.methods.RL2
  init_args:
    encoder:
      class_path: lit_metarl.nn.TrialEncoder
      init_args:
        sequence: {class_path: lit_metarl.nn.GRU, init_args: {hidden_size: 64}}
        latent_size: 32
        action_embedding: 0
        observation_embedding: 8
        reward_embedding: 8
    policy:
      class_path: lit_metarl.nn.ActorCritic
      init_args: {hidden_sizes: [32], observation_embedding: 0, latent_embedding: null, standardise: []}
    learner:
      class_path: lit_metarl.learners.PPO
      init_args:
        clip: 0.05
        encoder_max_gradient_norm: null
        discount: 0.95
        gae_lambda: 0.95
        time_limit: terminal
data:
  class_path: lit_metarl.data.OnPolicyDataModule
  init_args:
    family: grid-5x5
    episodes: 4
trainer:
  max_steps: 20833
evaluation:
  interval: 500
  repeats: 1
plots:
  interval: 2000
checkpoints:
  monitor: step
