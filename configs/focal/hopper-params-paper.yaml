# Their tasks cannot be regenerated, so this has CSRO's.
# Their config lacks a file selection and does not start. This keeps its values.
extends: cheetah-vel-paper
model: {next_observation_in_context: true, learner: {alpha: default}}
data: {task_list: csro, task_count: 50, tasks_per_batch: 10, steps: default}
trainer: {max_steps: 2000000}
evaluation: {repeats: 2}
