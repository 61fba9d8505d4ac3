# Their tasks cannot be regenerated, so this has CSRO's.
# Their config lacks a file selection and does not start. This keeps its values.
extends: humanoid-dir-paper
data:
  family: {class_path: lit_metarl.envs.AntGoal, observe_contacts: false}
  task_count: 180
  test_tasks: 30
  tasks_per_batch: 10
  steps: default
