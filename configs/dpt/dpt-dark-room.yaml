model: {transformer: {hidden_size: 32}, token_sizes: default, context_steps: 100, shuffle: true, weight_decay: 0.3}
trainer: {max_steps: 2000}
evaluation: {episodes: 40, repeats: 5, interval: default}
