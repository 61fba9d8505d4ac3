# A head for each arm.
model: {transformer: {hidden_size: 40, heads: 5}, token_sizes: [40, 40], shuffle: true}
trainer: {max_steps: 3000}
