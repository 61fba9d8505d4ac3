model: {learner: {target_entropy: -0.5}}
data: {updates_per_rollout: 16}
trainer: {max_steps: 78000, log_every_n_steps: 250}
evaluation: {interval: 7800}
