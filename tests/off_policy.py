"""Small off-policy methods for the tests."""

from types import MappingProxyType

import torch
from tensordict import TensorDict

from lit_metarl.data import ContextReplayDataModule, ModelBasedDataModule, OffPolicyDataModule, SelfLabellingDataModule
from lit_metarl.envs import TaskFamily
from lit_metarl.envs.families.task_lists import fixed
from lit_metarl.learners import AWAC, BRAC, DynamicsModel, SoftActorCritic
from lit_metarl.methods import MBPO, PEARL, SAC, SMAC
from lit_metarl.nn import ProductEncoder, RecurrentEncoder
from tests.on_policy import Ledge


class Lever(TaskFamily):
    """Each of four steps pays the action times the task, -1 or 1. A blind policy gets 0, and the oracle 4."""

    name = "lever"
    observation_size = action_size = task_size = 1
    task_lists = MappingProxyType({"both": fixed([[-1], [1]])})
    held_out = MappingProxyType({"both": 0})

    def __init__(self):
        super().__init__(4)

    def reset(self, tasks, stream):
        self.state = {"task": tasks}
        return torch.zeros_like(tasks)

    def step(self, action):
        reward = (action * self.state["task"])[:, 0]
        ends = dict.fromkeys(["terminated", "truncated"], torch.zeros_like(reward, dtype=torch.bool))
        return TensorDict({"next_observation": 0 * action, "reward": reward, **ends}, [len(action)])

    def oracle_action(self, tasks, observation):
        return tasks


def small_sac(**settings):
    return SAC(learner=SoftActorCritic(hidden_sizes=[8, 8], learning_rate=3e-3, decay_updates=30), **settings)


def small_pearl(**settings):
    learner = BRAC(hidden_sizes=[8], learning_rate=3e-3, max_log_std=2)
    return PEARL(**{"encoder": ProductEncoder(3, [8]), "learner": learner} | settings)


def small_smac(**settings):
    """The second phase begins between two checkpoints."""
    parts = {"encoder": ProductEncoder(3, [8]), "learner": AWAC(hidden_sizes=[8], advantage_scale=1)}
    return SMAC(**parts | {"offline_updates": 6, "decoder_sizes": [8], "encoder_decay": True} | settings)


def small_mbpo(**settings):
    # Batches of 7, which two ranks cannot share equally.
    defaults = {"members": 3, "elites": 2, "hidden_sizes": [8, 8], "batch_size": 7, "patience": 2, "most_batches": 20}
    learner = SoftActorCritic(hidden_sizes=[8, 8], learning_rate=3e-3, decay_updates=30)
    return MBPO(dynamics=DynamicsModel(**defaults | {"learning_rate": 0.01} | settings), learner=learner)


OFF_POLICY = {
    "sac": small_sac,
    "sac per task": lambda: small_sac(per_task=True),
    "pearl": small_pearl,
    "recurrent pearl": lambda: small_pearl(
        encoder=RecurrentEncoder(3, [8]), learner=SoftActorCritic(hidden_sizes=[8]), standardise=True
    ),
    "smac": lambda: small_smac(online_encoder_rate=3e-3, redraw=2, inference_period=3),
    "mbpo": small_mbpo,
}
#: Three episodes or one, which two ranks cannot share equally.
ROUNDS = {"updates_per_round": 4, "tasks_per_round": 1, "prior_episodes": 3, "posterior_episodes": 1, "buffer_rows": 30}
BATCHES = {"tasks_per_batch": 4, "rows_per_task": 8, "context_size": 8}
ONE_TASK = {"train_tasks": [0], "test_tasks": "train", "environments": 2, "tasks_per_batch": 2, "buffer_rows": 35}


def small_rounds(family=None, **settings):
    return ContextReplayDataModule(family or Ledge(), **ROUNDS | BATCHES | {"task_count": 11} | settings)


def small_labelling(data_dir, **settings):
    own = {"extra_episodes": 3, "generated_tasks": 2, "explore": "both"}
    return SelfLabellingDataModule(data_dir, **ROUNDS | BATCHES | own | settings)


def small_models(family=None, **settings):
    """Some rollouts go without a fit, their length grows, and both buffers wrap round."""
    replay = {"task_count": 11, "rollout_steps": 2, "updates_per_rollout": 2, "warm_up_steps": 20, "rows_per_task": 8}
    model = {"real_share": 0.25, "refit_steps": 8, "model_starts": 9, "schedule": [20, 36, 1, 3], "retained_fits": 1}
    return ModelBasedDataModule(family or Ledge(), **ONE_TASK | replay | model | settings)


def small_replay(family=None, **settings):
    """Rollouts end mid-episode, tasks take turns in the environments, and the buffer wraps round."""
    defaults = {"environments": 6, "rollout_steps": 3, "updates_per_rollout": 3, "warm_up_steps": 20, "buffer_rows": 7}
    return OffPolicyDataModule(family or Ledge(), **defaults | {"task_count": 11, "rows_per_task": 4} | settings)
