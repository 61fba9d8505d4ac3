extends: cheetah-vel-paper
model: {learner: {minibatches: 1, clip: 0.05}}
data: {rollout_steps: 200}
trainer: {max_steps: 31250}
