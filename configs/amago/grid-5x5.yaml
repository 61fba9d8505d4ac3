data: {episodes: 4, environments: 16}
evaluation: {interval: 10}
