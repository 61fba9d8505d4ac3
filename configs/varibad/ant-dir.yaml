extends: cheetah-vel
model: {vae: {decay_updates: 3000}, learner: {decay_updates: 3000, discount: 0.98}}
trainer: {max_steps: 3000}
evaluation: {interval: 100}
