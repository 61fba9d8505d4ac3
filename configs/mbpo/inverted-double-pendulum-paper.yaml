extends: cheetah-paper
data: {updates_per_rollout: 20, warm_up_steps: 500, retained_fits: 1}
trainer: {max_steps: 400000}
evaluation: {interval: 5000}
