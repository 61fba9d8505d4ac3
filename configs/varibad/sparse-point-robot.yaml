model:
  vae: {decay_updates: 600, state_decoder: default}
  learner: {decay_updates: 600, entropy_weight: 0.02, discount: default}
data: {episodes: 4, environments: 256}
trainer: {max_steps: 600}
