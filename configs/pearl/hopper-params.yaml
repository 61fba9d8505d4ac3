extends: ant-dir
model: {encoder: {latent_size: default}, next_observation_in_context: true}
