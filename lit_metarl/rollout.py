"""The only loop that steps an environment with an agent."""

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.agent import Agent, Belief
from lit_metarl.envs.family import TaskFamily
from lit_metarl.runtime.random import Stream


@torch.no_grad()
def run_episode(
    agent: Agent, belief: Belief, family: TaskFamily, tasks: Tensor, *, greedy: bool, stream: Stream, starts: Stream
) -> tuple[TensorDict, Belief]:
    """Run one episode in each of the (N, P) tasks.

    Starts have a stream of their own, so that every agent meets the same ones.

    Returns:
        The (N, horizon) transitions, with `mask` false after an episode has ended, and the final belief.
    """
    running = torch.ones(len(tasks), dtype=torch.bool, device=tasks.device)
    observation = family.reset(tasks, starts)
    belief = agent.begin_episode(belief, running, stream)
    transitions = []
    for _ in range(family.horizon):
        transition = agent.act(belief, observation, greedy=greedy, stream=stream)
        transition.update(family.step(transition["action"]))
        transition.update({"observation": observation, "mask": running})
        transitions.append(transition)
        belief = agent.observe(belief, transition)
        observation = transition["next_observation"]
        running = running & ~(transition["terminated"] | transition["truncated"])
    return TensorDict.stack(transitions, dim=1), belief


def episode_return(episodes: TensorDict) -> Tensor:
    """(..., T) -> (...): the undiscounted sum of the reward that the family is scored by."""
    rewards = episodes["sparse_reward" if "sparse_reward" in episodes else "reward"]
    return rewards.where(episodes["mask"], 0).sum(dim=-1)
