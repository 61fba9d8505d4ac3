# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
# Their code also ignores every step at a time limit. `time_limit: mask` would do so here.
model:
  class_path: lit_metarl.methods.VariBAD
  init_args:
    vae:
      class_path: lit_metarl.learners.VAE
      init_args:
        encoder:
          class_path: lit_metarl.nn.TrialEncoder
          init_args:
            sequence: {class_path: lit_metarl.nn.GRU}
        reward_decoder:
          class_path: lit_metarl.nn.RewardDecoder
          init_args: {action_embedding: 0, previous_observation: false}
        kl_weight: 15
        trials_per_batch: 15
        batches: 3
    policy: {class_path: lit_metarl.nn.ActorCritic, init_args: {hidden_sizes: [128, 128, 128]}}
    learner:
      class_path: lit_metarl.learners.PPO
      init_args: {minibatches: 8, discount: 0.99, entropy_weight: 1e-3}
data:
  class_path: lit_metarl.data.OnPolicyDataModule
  init_args:
    family: sparse-semicircle
    episodes: 3
    task_count: 1000
    val_tasks: 0
    test_tasks: train
    rollout_steps: 200
    warm_up_steps: 5000
trainer:
  max_steps: 15625
evaluation:
  interval: 25
  tasks: 16
  repeats: 1
plots:
  interval: 2000
checkpoints:
  monitor: step
