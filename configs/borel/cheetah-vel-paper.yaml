# The authors' settings. Score it at last.ckpt.
model:
  vae:
    class_path: lit_metarl.learners.VAE
    encoder: {class_path: lit_metarl.nn.TrialEncoder, sequence: {class_path: lit_metarl.nn.GRU}}
    reward_decoder: {class_path: lit_metarl.nn.RewardDecoder, hidden_sizes: [32, 32]}
    kl_weight: 0.05
    learning_rate: 3e-4
  learner: {class_path: lit_metarl.learners.SoftActorCritic, temperature: 0.2, target_entropy: null}
# The authors' code does not standardise the logs.
data: {standardise: [], val_tasks: 0}
trainer: {max_steps: 1100000}
evaluation: {protocols: [online]}
