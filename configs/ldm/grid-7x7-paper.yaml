# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
model:
  class_path: lit_metarl.methods.LDM
  init_args:
    vae:
      class_path: lit_metarl.learners.VAE
      init_args:
        encoder:
          class_path: lit_metarl.nn.TrialEncoder
          init_args:
            sequence: {class_path: lit_metarl.nn.GRU}
            latent_size: 32
            action_embedding: 0
            reward_embedding: 8
        reward_decoder:
          class_path: lit_metarl.nn.RewardDecoder
          init_args: {hidden_sizes: [32, 32], action_embedding: 0, previous_observation: false, dropout: 0.7}
        average_over: [steps]
        trials_per_batch: 25
        batches: 2
    encoder:
      class_path: lit_metarl.nn.TrialEncoder
      init_args:
        sequence: {class_path: lit_metarl.nn.GRU}
        latent_size: 32
        action_embedding: 0
        reward_embedding: 8
    policy:
      class_path: lit_metarl.nn.ActorCritic
      init_args: {hidden_sizes: [32], observation_embedding: 0, latent_embedding: null, standardise: []}
    learner:
      class_path: lit_metarl.learners.A2C
      init_args:
        entropy_weight: 0.1
        scale_rewards: false
        discount: 0.95
        gae_lambda: 0.95
        time_limit: terminal
data:
  class_path: lit_metarl.data.OnPolicyDataModule
  init_args:
    family: grid-7x7
    episodes: 4
trainer:
  max_steps: 52083
evaluation:
  interval: 500
  repeats: 1
plots:
  interval: 2000
checkpoints:
  monitor: step
