model: {transformer: {hidden_size: 32}, token_sizes: [32, 32], context_steps: 100, shuffle: true}
data: {tasks_per_batch: 32}
trainer: {max_steps: 2000}
