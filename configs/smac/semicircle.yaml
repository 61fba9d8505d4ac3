data: {val_tasks: default, test_tasks: default}
evaluation: {interval: 3000, episodes: 6}
