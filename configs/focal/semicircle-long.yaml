extends: point-robot-wind-long
model: {learner: {decay_updates: 40500}}
data: {task_list: csro, task_count: 40, tasks_per_batch: 128, rows_per_task: 4, val_tasks: default, test_tasks: default}
trainer: {max_steps: 42000}
