# What the on-policy methods share. docs/general.md explains the part for a problem that they have never met.
model:
  policy: {class_path: lit_metarl.nn.ActorCritic, activation: relu, clock: true}
  learner: {class_path: lit_metarl.learners.PPO, clip: 0.2, clip_value: false, time_limit: terminal, discount: 0.9}
general:
  model:
    policy: {hidden_sizes: $widths, observation_embedding: $embedding, initial_std: 0.6}
    learner:
      learning_rate: 4e-3
      decay_updates: $rollouts
      discount: $trial_discount
      gae_lambda: 0.8
      entropy_weight: 0
      centre_rewards: true
  data: {episodes: $episodes, environments: $environments, task_count: $task_count}
  trainer: {max_steps: $rollouts}
  evaluation: {interval: $rollouts_between_scores, splits: [val], repeats: $repeats}
  latents: {interval: null}
  discrete: {model: {learner: {entropy_weight: 0.03}}}
