extends: point-robot
data: {task_list: csro, task_count: 40, val_tasks: default, test_tasks: default}
