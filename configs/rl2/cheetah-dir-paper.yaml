extends: ant-dir-paper
model: {learner: {clip: default}}
data: {task_list: default}
