extends: ant-paper
data: {schedule: default}
checkpoints: {seconds: default}
