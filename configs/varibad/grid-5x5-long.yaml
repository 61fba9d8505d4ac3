# Longer than `varibad/grid-5x5`, and with a discount under which the second episode weighs more on the search.
extends: grid-5x5
model: {vae: {decay_updates: 1280}, learner: {decay_updates: 1280, discount: 0.98}}
trainer: {max_steps: 1280}
evaluation: {interval: 80}
