extends: inverted-double-pendulum
model: {learner: {target_entropy: -0.05}}
trainer: {max_steps: 7000}
evaluation: {interval: 700}
