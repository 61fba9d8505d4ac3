# Contexts for DPT, which show the goal only by their rewards.
policy: wandering
episodes: 100
