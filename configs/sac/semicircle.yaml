# An oracle: it is told the goal.
data: {task_count: 40}
