# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
model:
  class_path: lit_metarl.methods.BeliefOracle
  init_args:
    policy:
      class_path: lit_metarl.nn.ActorCritic
      init_args:
        hidden_sizes: [32]
        observation_embedding: 32
        latent_embedding: 32
        standardise: [observation]
    learner:
      class_path: lit_metarl.learners.PPO
      init_args: {clip: 0.05, entropy_weight: 0.1, discount: 0.95, gae_lambda: 0.95, time_limit: terminal}
data:
  class_path: lit_metarl.data.OnPolicyDataModule
  init_args:
    family: grid-5x5
    episodes: 4
    rollout_steps: 30
trainer:
  max_steps: 41667
evaluation:
  interval: 500
  repeats: 1
plots:
  interval: 2000
checkpoints:
  monitor: step
