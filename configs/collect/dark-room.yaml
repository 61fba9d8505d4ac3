# Learning histories for AD: the first 8 episodes of each of 30 tabular learners per goal.
policy: q-learning
episodes: 30
stages: 8
