extends: ant-dir-paper
model: {learner: {alpha: default, alpha_max: default}}
trainer: {max_steps: 1000000}
