extends: inverted-double-pendulum-paper
model: {learner: {target_entropy: -0.05}}
data: {updates_per_rollout: 10}
trainer: {max_steps: 200000}
evaluation: {interval: 2500}
