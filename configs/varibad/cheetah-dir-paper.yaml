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
            sequence: {class_path: lit_metarl.nn.GRU, init_args: {truncation: 50}}
        reward_decoder: {class_path: lit_metarl.nn.RewardDecoder}
        prefixes: 50
        decoded_steps: 50
        max_gradient_norm: 1
    policy: {class_path: lit_metarl.nn.ActorCritic, init_args: {squash: mean}}
    learner: {class_path: lit_metarl.learners.PPO, init_args: {epochs: 16}}
data:
  class_path: lit_metarl.data.OnPolicyDataModule
  init_args:
    family: cheetah-dir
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
