# The authors' settings. Score it at last.ckpt.
model:
  class_path: lit_metarl.methods.BOReL
  init_args:
    vae:
      class_path: lit_metarl.learners.VAE
      init_args:
        encoder: {class_path: lit_metarl.nn.TrialEncoder, init_args: {sequence: {class_path: lit_metarl.nn.GRU}}}
        reward_decoder: {class_path: lit_metarl.nn.RewardDecoder, init_args: {hidden_sizes: [32, 32]}}
        kl_weight: 0.05
        learning_rate: 3e-4
    learner:
      class_path: lit_metarl.learners.SoftActorCritic
      init_args: {temperature: 0.2, target_entropy: null}
data:
  class_path: lit_metarl.data.OfflineDataModule
  init_args:
    data_dir: data/cheetah-vel
    standardise: []  # As the authors' code reads the logs.
    family: cheetah-vel
    val_tasks: 0
trainer:
  max_steps: 1100000
evaluation:
  protocols: [online]
