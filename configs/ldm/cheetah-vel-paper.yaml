# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
# Their code also ignores every step at a time limit. `time_limit: mask` would do so here.
# They sum the KL over 50 of the 401 prefixes, hence its weight.
model:
  vae:
    class_path: lit_metarl.learners.VAE
    encoder: {class_path: lit_metarl.nn.TrialEncoder, sequence: {class_path: lit_metarl.nn.GRU}}
    reward_decoder: {class_path: lit_metarl.nn.RewardDecoder, dropout: 0.5}
    kl_weight: 0.125
    average_over: [steps]
  encoder: {class_path: lit_metarl.nn.TrialEncoder, sequence: {class_path: lit_metarl.nn.GRU}, latent_size: 128}
  policy:
    class_path: lit_metarl.nn.ActorCritic
    hidden_sizes: [128]
    observation_embedding: 0
    latent_embedding: null
    standardise: []
  learner: {class_path: lit_metarl.learners.PPO}
  mixture_workers: 4
data: {task_list: ldm, task_count: 1000, val_tasks: 0, rollout_steps: 200, buffer_keeps: first}
trainer: {max_steps: 15625}
evaluation: {interval: 25, tasks: 16, repeats: 1}
latents: {interval: null}
checkpoints: {monitor: step}
