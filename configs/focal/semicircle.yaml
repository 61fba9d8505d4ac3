extends: sparse-point-robot
data: {task_list: csro, task_count: 40, val_tasks: default, test_tasks: default, tasks_per_batch: 32, rows_per_task: 16}
