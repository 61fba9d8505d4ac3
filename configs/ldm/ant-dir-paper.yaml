extends: cheetah-vel-paper
model:
  vae: {batches: 2}
  policy: {observation_embedding: null, standardise: [observation], clip: 10}
  learner: {clip: 0.05}
  mixture_workers: default
data: {task_count: default, val_tasks: default}
trainer: {max_steps: 62500}
