extends: hopper-paper
model: {learner: {target_entropy: -0.5}}
data: {updates_per_rollout: 40, schedule: default}
trainer: {max_steps: 16000000}
evaluation: {interval: 40000}
checkpoints: {seconds: default}
