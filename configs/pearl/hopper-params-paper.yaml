extends: cheetah-vel-paper
model: {kl_weight: 1.0, next_observation_in_context: true}
data: {task_count: 50, test_tasks: 10, updates_per_round: 4000, tasks_per_batch: 10}
trainer: {max_steps: 2000000}
evaluation: {interval: 4000, repeats: 2}
