extends: point-robot-paper
model: {next_observation_in_context: true, learner: {discount: 0.9, mode: default}}
data: {task_count: 50, steps: 4800, files_per_task: 50, shuffle_tasks: default, context_size: default}
trainer: {max_steps: 100000}
evaluation: {episodes: 16}
