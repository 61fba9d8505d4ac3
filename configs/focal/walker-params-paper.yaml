extends: hopper-params-paper
model: {learner: {alpha: 50, alpha_max: 10000}}
data: {tasks_per_batch: default}
