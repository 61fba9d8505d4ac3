# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
# Their code also ignores every step at a time limit. `time_limit: mask` would do so here.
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
        reward_decoder: {class_path: lit_metarl.nn.RewardDecoder, init_args: {dropout: 0.5}}
        prefixes: 50
        average_over: [steps]
        batches: 2
    encoder:
      class_path: lit_metarl.nn.TrialEncoder
      init_args:
        sequence: {class_path: lit_metarl.nn.GRU}
        latent_size: 128
    policy:
      class_path: lit_metarl.nn.ActorCritic
      init_args:
        hidden_sizes: [128]
        observation_embedding: null
        latent_embedding: null
        standardise: [observation]
        clip: 10
    learner: {class_path: lit_metarl.learners.PPO, init_args: {clip: 0.05}}
data:
  class_path: lit_metarl.data.OnPolicyDataModule
  init_args:
    family: ant-dir
    task_list: ldm
    rollout_steps: 200
trainer:
  max_steps: 62500
evaluation:
  interval: 25
  tasks: 16
  repeats: 1
plots:
  interval: 15625
latents:
  interval: null
checkpoints:
  monitor: step
