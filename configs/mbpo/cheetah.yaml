extends: ant
data: {schedule: default}
