# train_tasks names the one goal: 50 of 200 lies at 45°.
data: {train_tasks: [50]}
