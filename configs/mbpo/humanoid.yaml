extends: ant
model: {learner: {target_entropy: -0.118}}
