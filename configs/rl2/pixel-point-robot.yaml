model:
  observation_encoder: {class_path: lit_metarl.nn.ObservationEncoder, channels: [8, 8], image_features: 8}
  encoder: {action_embedding: 8}
  learner: {learning_rate: 2.5e-3, discount: 0.8, gae_lambda: 0.7, entropy_weight: 0}
data: {environments: 64}
evaluation: {interval: 50, repeats: 2}
