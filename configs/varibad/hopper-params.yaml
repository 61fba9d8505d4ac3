extends: ant-dir
model:
  vae:
    encoder: {latent_size: 8}
    state_decoder: {class_path: lit_metarl.nn.StateDecoder, hidden_sizes: [128, 64], difference: true}
    reward_decoder: default
