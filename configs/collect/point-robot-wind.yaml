task_count: 50
