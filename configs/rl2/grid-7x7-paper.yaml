# They are LDM's authors here, whose policy network this is.
extends: grid-5x5-paper
model:
  encoder: {sequence: {hidden_size: default}, observation_embedding: default}
  learner:
    class_path: lit_metarl.learners.A2C
    entropy_weight: 0.1
    scale_rewards: false
    discount: 0.95
    gae_lambda: 0.95
    time_limit: terminal
  rectify: false
trainer: {max_steps: 52083}
