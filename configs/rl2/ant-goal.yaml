extends: cheetah-vel
model: {learner: {discount: 0.98}}
