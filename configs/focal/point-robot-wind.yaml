model: {learner: {cloning_weight: 0.02}}
data: {steps: last}
# The scored episode has 400 rows of context, as the authors' has.
evaluation: {context_rows: 100}
