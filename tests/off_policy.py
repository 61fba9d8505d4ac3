"""Small off-policy methods for the tests."""

from lit_metarl.data import OffPolicyDataModule
from lit_metarl.learners import SoftActorCritic
from lit_metarl.methods import SAC
from tests.on_policy import Ledge


def small_sac(**settings):
    return SAC(learner=SoftActorCritic(hidden_sizes=[8, 8], learning_rate=3e-3, decay_updates=30), **settings)


OFF_POLICY = {"sac": small_sac, "sac per task": lambda: small_sac(per_task=True)}


def small_replay(family=None, **settings):
    """Rollouts end mid-episode, tasks take turns in the environments, and the buffer wraps round."""
    defaults = {"environments": 6, "rollout_steps": 3, "updates_per_rollout": 3, "warm_up_steps": 20, "buffer_rows": 7}
    return OffPolicyDataModule(family or Ledge(), **defaults | {"task_count": 11, "rows_per_task": 4} | settings)
