"""Small on-policy methods and families for the tests. Between them they use every kind of part."""

from types import MappingProxyType

import numpy as np
import torch
from tensordict import TensorDict

from lit_metarl.core.family import TaskFamily
from lit_metarl.data import OnPolicyDataModule
from lit_metarl.envs import Grid, PointRobot
from lit_metarl.learners import A2C, PPO, VAE
from lit_metarl.methods import LDM, RL2, BeliefOracle, TaskBlind, TaskOracle, VariBAD
from lit_metarl.nn import GRU, LSTM, ActorCritic, RewardDecoder, StateDecoder, TaskDecoder, Transformer, TrialEncoder


class Ledge(PointRobot):
    """Starts are random and an episode ends beyond |x| = 0.7, so episodes end early and at different times."""

    terminates = True

    def __init__(self, horizon: int = 4):
        super().__init__(horizon)

    def step(self, action):
        outcome = super().step(action)
        return outcome.set("terminated", self.ends(outcome["next_observation"]))

    def ends(self, observation):
        return observation[:, 0].abs() > 0.7


class Doors(TaskFamily):
    """Each episode is one choice between two doors, of which the task's pays 1. Without memory, half pay."""

    name = "doors"
    observation_size, action_size, task_size, task_count = 1, 2, 1, 2
    task_lists = MappingProxyType({"both": lambda count: np.array([[0], [1]])})
    discrete = True

    def __init__(self):
        super().__init__(1)

    def standard_split(self, task_list, count):
        return {"val": 0, "test": "train"}

    def reset(self, tasks, stream):
        self.state = {"door": tasks[:, 0]}
        return torch.zeros_like(tasks)

    def step(self, action):
        reward = (action[:, 1] == self.state["door"]).to(action)
        ends = {"terminated": reward >= 0, "truncated": reward < 0}
        return TensorDict({"next_observation": action[:, 1:], "reward": reward, **ends}, [len(action)])


def small_grid(**settings):
    return Grid(**{"size": 4, "horizon": 4, "train_rings": [1, 3], "test_rings": [2]} | settings)


def small_encoder(sequence=None, **settings):
    widths = {"latent_size": 3, "action_embedding": 4, "observation_embedding": 4, "reward_embedding": 4}
    return TrialEncoder(sequence=sequence or GRU(8), **widths | settings)


def small_policy(**settings):
    return ActorCritic(**{"hidden_sizes": [8], "observation_embedding": 4, "latent_embedding": 4} | settings)


def small_vae(**settings):
    # Three trials, which two ranks cannot share equally.
    defaults = {"encoder": small_encoder(), "reward_decoder": RewardDecoder(hidden_sizes=[8]), "trials_per_batch": 3}
    return VAE(**defaults | settings)


def small_varibad(**settings):
    return VariBAD(**{"vae": small_vae(), "policy": small_policy(), "learner": PPO(minibatches=2)} | settings)


def full_varibad():
    decoders = {"state_decoder": StateDecoder(hidden_sizes=[8]), "task_decoder": TaskDecoder(hidden_sizes=[8])}
    vae = small_vae(**decoders, prefixes=4, decoded_steps=3, batches=2, max_gradient_norm=1)
    return small_varibad(vae=vae, policy_input="sample", rl_trains_encoder=True, pretraining_updates=2)


def small_rl2(**settings):
    learner = PPO(minibatches=2, minibatch_of="environments", decay_updates=30)
    encoder = small_encoder(Transformer(8, heads=2))
    return RL2(
        **{"encoder": encoder, "policy": small_policy(standardise=["observation"]), "learner": learner} | settings
    )


def small_ldm(**settings):
    vae = small_vae(reward_decoder=RewardDecoder(hidden_sizes=[8], dropout=0.5))
    parts = {"vae": vae, "encoder": small_encoder(LSTM(8)), "policy": small_policy(), "learner": A2C()}
    return LDM(**parts | {"mixture_workers": 3, "mixture_size": 4, "extrapolation": 2} | settings)


def _baseline(kind):
    return lambda: kind(policy=small_policy(), learner=PPO(minibatches=2))


ON_POLICY = {
    "varibad": full_varibad,
    "rl2": small_rl2,
    "ldm": small_ldm,
    "ldm of finished trials": lambda: small_ldm(mixture_of="finished", mixture_size=2),
    "task-oracle": _baseline(TaskOracle),
    "belief-oracle": _baseline(BeliefOracle),
    "task-blind": _baseline(TaskBlind),
}


def small_rollouts(family=None, **settings):
    """Rollouts end mid-trial, and the buffer wraps round."""
    defaults = {"environments": 8, "rollout_steps": 5, "warm_up_steps": 50, "buffer_trials": 20}
    return OnPolicyDataModule(family or Ledge(), **defaults | ({} if family else {"task_count": 11}) | settings)


def rollouts_for(model):
    return small_rollouts(small_grid() if isinstance(model, BeliefOracle) else None)


def built(model, data):
    """Ready to collect and act, without a trainer."""
    model.ensure_built(data.spec)
    return model
