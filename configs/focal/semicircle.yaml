extends: point-robot-wind
model: {encoder: {latent_size: 8}, encoder_loss: {decorrelation: 200}, learner: {cloning_weight: 0.25}}
data: {task_list: csro, task_count: 40, val_tasks: default, test_tasks: default}
