# Learning histories for AD: 12 episodes of one tabular learner per task.
policy: q-learning
episodes: 1
stages: 12
