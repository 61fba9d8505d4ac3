extends: cheetah-vel-paper
model:
  vae:
    encoder: {latent_size: 10, action_embedding: 32, reward_embedding: 32}
    state_decoder: {class_path: lit_metarl.nn.StateDecoder, hidden_sizes: [256, 128], action_embedding: 32}
    kl_weight: 10
    reward_decoder: default
  learner: {minibatches: 2, clip: 0.05}
data: {rollout_steps: 200}
trainer: {max_steps: 31250}
