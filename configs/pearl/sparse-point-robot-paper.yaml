# They collect 45 posterior episodes, which is too few for one context.
extends: point-robot-paper
model: {learner: {discount: 0.9}, kl_weight: 16, sparse_context: true}
data:
  tasks_per_round: 10
  prior_episodes: 5
  posterior_episodes: 47
  extra_episodes: 0
  context_size: 1024
  shuffle_tasks: default
evaluation: {episodes: 20, prior_episodes: 5}
