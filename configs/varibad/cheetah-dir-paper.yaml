extends: ant-dir-paper
model: {policy: {squash: mean}, learner: {epochs: 16, minibatches: default}}
data: {rollout_steps: 800, task_list: default}
trainer: {max_steps: 7812}
