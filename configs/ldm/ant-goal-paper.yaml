extends: cheetah-vel-paper
model:
  vae: {encoder: {latent_size: 10}, batches: 2}
  learner: {minibatches: 1, clip: 0.05}
  extrapolation: 2
  mixture_workers: default
trainer: {max_steps: 62500}
