# ldm/grid-7x7, for twice as long.
extends: grid-7x7
model: {vae: {decay_updates: 1600}, learner: {decay_updates: 1600}}
trainer: {max_steps: 1600}
evaluation: {interval: 100}
