extends: cheetah-vel-paper
data: {posterior_episodes: 2, extra_episodes: 0}
trainer: {max_steps: 8066000}
