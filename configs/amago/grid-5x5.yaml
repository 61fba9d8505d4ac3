model: {discounts: [0.1, 0.85], exploration: [1, 0.3]}
data: {episodes: 4, environments: 8}
trainer: {max_steps: 220}
evaluation: {interval: 10}
