extends: semicircle
model: {sparse_context: true}
data: {prior_episodes: 4, posterior_episodes: 4, context_size: 160}
evaluation: {episodes: 9, prior_episodes: 4}
