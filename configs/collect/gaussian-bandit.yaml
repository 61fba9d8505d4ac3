# Contexts for DPT, which show the arms only by their rewards.
policy: wandering
task_count: 10000
episodes: 1
