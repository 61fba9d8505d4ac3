extends: humanoid-dir
model: {encoder: {latent_size: 16}, next_observation_in_context: true}
