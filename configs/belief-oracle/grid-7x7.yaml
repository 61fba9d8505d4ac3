# As LDM's oracles, it trains on the test goals too.
model: {learner: {decay_updates: 800, discount: default}}
data: {family: {view: one_hot}, test_tasks: train}
trainer: {max_steps: 800}
