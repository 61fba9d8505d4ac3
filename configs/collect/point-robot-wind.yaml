family: point-robot-wind
task_count: 50
