# Our variant. Its decoder assumes that the task is to reach a point.
extends: grid-7x7
model:
  vae: {reward_decoder: {class_path: lit_metarl.nn.GoalDecoder}, kl_weight: 0.1, batches: 4}
  mixture_workers: 88
