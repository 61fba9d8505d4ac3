data: {rows_per_task: 16, context_size: 8}
trainer: {max_steps: 100}
