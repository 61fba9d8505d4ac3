model: {policy: {standardise: [latent]}, learner: {decay_updates: 150, entropy_weight: 0.15}}
data: {episodes: 4, environments: 128}
trainer: {max_steps: 150}
