# Their tasks are forward and backward: collect them with --task_list focal.
extends: cheetah-vel-paper
model: {learner: {mode: value, alpha: 1000000, alpha_max: 5000000}}
data: {task_count: 2, test_tasks: train, tasks_per_batch: 4, steps: default, context_size: default}
trainer: {max_steps: 2000000}
