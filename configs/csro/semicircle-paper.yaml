extends: cheetah-vel-paper
model: {learner: {discount: 0.9, reward_scale: 100, mode: default, alpha: default}, information_weight: default}
data: {data_dir: data/semicircle-csro, steps: 2200..4800, context_size: 1024}
trainer: {max_steps: 65000}
evaluation: {episodes: 20, prior_episodes: 1}
