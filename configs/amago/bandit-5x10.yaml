extends: bandit-5x100
model: {steps_per_trial: default, trials_per_batch: 128}
trainer: {max_steps: 250}
evaluation: {interval: 25}
