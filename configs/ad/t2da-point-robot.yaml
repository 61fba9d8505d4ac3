# Each file has 200 episodes, of which a history keeps 10.
model: {episode_stride: 20}
trainer: {max_steps: 1000}
