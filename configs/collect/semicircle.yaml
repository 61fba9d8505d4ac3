family: semicircle
task_count: 40
