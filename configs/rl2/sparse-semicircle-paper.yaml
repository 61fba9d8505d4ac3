extends: cheetah-vel-paper
model: {learner: {minibatches: 8, discount: 0.99, entropy_weight: 1e-3}}
data: {episodes: 3, rollout_steps: 600}
trainer: {max_steps: 5208}
latents: default
