extends: point-robot-wind-paper
model: {sparse_context: true, next_observation_in_context: default}
data: {task_count: 100, context_size: 1024}
evaluation: {episodes: 20}
