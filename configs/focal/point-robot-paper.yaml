# The settings of FOCAL's authors. Score it at last.ckpt.
# Theirs names no behaviour checkpoint, so this reads all.
extends: cheetah-vel-paper
model: {learner: {reward_scale: 100, alpha: default}}
data: {context_size: 64, steps: default, files_per_task: default}
trainer: {max_steps: 500000}
evaluation: {repeats: 2}
checkpoints: default
