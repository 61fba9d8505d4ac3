# varibad/sparse-semicircle, for twice as long.
extends: sparse-semicircle
model: {vae: {decay_updates: 800}, learner: {decay_updates: 800}}
trainer: {max_steps: 800}
evaluation: {interval: 40}
