# It sees only how the observation changes. The object's place would tell it which of the 45 training goals it has.
model:
  encoder:
    sequence: {class_path: lit_metarl.nn.GRU, hidden_size: 64}
    action_embedding: 0
    observation_embedding: 0
    reward_embedding: 32
  policy: {observation_embedding: 0}
data: {episode_steps: 150, environments: 16}
trainer: {max_steps: 200}
evaluation: {interval: 50}
