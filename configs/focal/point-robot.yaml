model: {next_observation_in_context: default, learner: {discount: 0.8, reward_scale: 1}}
data: {task_list: focal, task_count: 100, steps: last}
# The scored episode has 400 rows of context, as the authors' has.
evaluation: {context_rows: 100}
