extends: humanoid-dir-paper
model: {kl_weight: 10}
data: {task_count: 180, shuffle_tasks: false, tasks_per_batch: 10}
