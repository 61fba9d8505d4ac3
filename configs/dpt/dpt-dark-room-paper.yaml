# The authors' settings: 200 passes over 80,000 contexts.
extends: gaussian-bandit-paper
model: {context_steps: 101, previous_episode: true, learning_rate: default}
data: {test_tasks: standard}
trainer: {max_steps: 250000}
evaluation: {tasks: default, episodes: 40}
