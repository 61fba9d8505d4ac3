"""Stepping environments with an agent, by whole episodes. `workers.py` makes trials without end of the same step.

Shapes: N tasks, P task parameters.
"""

import math
from dataclasses import dataclass

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Agent, Belief, Memoryless, scored_reward
from lit_metarl.core.batches import extended, stacked
from lit_metarl.core.choices import best_action
from lit_metarl.core.errors import InputError
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.random import Draw, Stream

_CPU = torch.device("cpu")


def random_actions(family: TaskFamily, like: Tensor, stream: Stream) -> Tensor:
    """(N, A), uniform, with the length, precision and device of `like`."""
    dtype = torch.promote_types(like.dtype, torch.float32)
    drawn = stream.uniform(like.new_empty(len(like), family.action_size, dtype=dtype))
    return best_action(drawn, family.action_choices) if family.discrete else 2 * drawn - 1


def check_finite(family: TaskFamily, steps: TensorDict) -> None:
    """Blame the family for NaN in masked (N, T) steps, unless an action had it first."""
    reward, observation = steps["reward"], steps["next_observation"]
    if math.isfinite(reward.sum() if family.observes_bytes else reward.sum() + observation.sum()):
        return
    spoiled = steps["mask"] & ~(reward.isfinite() & observation.isfinite().all(dim=-1))
    if (spoiled & (spoiled.cumsum(dim=1) == 1) & steps["action"].isfinite().all(dim=-1)).any():
        raise InputError(f"{family.name}: `step` gave an observation or reward with NaN or infinity. Keep them finite.")


@dataclass(frozen=True)
class Uniform(Memoryless):
    """Acts at random."""

    family: TaskFamily
    device: torch.device = _CPU

    def act(self, belief: Belief, observation: Tensor, *, greedy: bool, stream: Stream) -> TensorDict:
        return TensorDict({"action": random_actions(self.family, observation, stream)}, batch_size=[len(observation)])


def told(agent: Agent, belief: Belief, tasks: Tensor) -> Belief:
    """The one way in which a true task reaches an agent."""
    return extended(belief, {"latent": tasks}) if agent.privilege == "task" else belief


def _check_choice(agent: Agent, choice: object, shape: tuple[int, int]) -> None:
    action = choice.get("action", None) if isinstance(choice, TensorDict) else None
    if action is None or action.shape != shape:
        found = f"a {type(choice).__name__} with no action" if action is None else f"actions of {tuple(action.shape)}"
        raise InputError(f"{type(agent).__name__}.act gave {found}. Give a TensorDict with an `action` of {shape}.")


def check_discrete(agent: Agent, family: TaskFamily, steps: TensorDict) -> None:
    """A mixture of options could do what no single one can, and so beat the oracle."""
    if family.discrete:
        wrong = (steps["action"] != best_action(steps["action"], family.action_choices)).any(dim=-1)
        if (wrong & steps["mask"]).any():
            raise InputError(
                f"{type(agent).__name__}.act gave an action that is not one-hot, and {family.name} takes choices of "
                f"{list(family.action_choices)} options. Give one-hot vectors, or use a family with continuous actions."
            )


def take(
    agent: Agent,
    transition: TensorDict,
    family: TaskFamily,
    dtype: torch.dtype,
    observation: Tensor,
    mask: Tensor,
    step: Tensor | int,
) -> TensorDict:
    """Step the family, and make a whole transition of what the agent has chosen."""
    _check_choice(agent, transition, (len(observation), family.action_size))
    if transition["action"].dtype != dtype:
        transition["action"] = transition["action"].to(dtype)
    outcome = family.step(transition["action"])
    truncated = outcome["truncated"] | (step >= family.horizon - 1)  # Even if the family forgets its time limit.
    transition = extended(transition, outcome, {"observation": observation, "mask": mask, "truncated": truncated})
    if agent.privilege == "posterior":
        transition["likelihood"] = family.likelihood(transition)
    return transition


@torch.no_grad()
def run_episode(
    agent: Agent,
    belief: Belief,
    family: TaskFamily,
    tasks: Tensor,
    *,
    greedy: bool,
    stream: Stream,
    starts: Stream,
    labelled: bool = False,
) -> tuple[TensorDict, Belief]:
    """Run one episode in each of the (N, P) tasks.

    Starts have a stream of their own, so that every agent meets the same ones. It stops when all have ended.
    If `labelled`, and the family has a controller, each step gets its `optimal_action`. The agent is not shown that.

    Returns:
        The (N, horizon) transitions, with `mask` false after an episode has ended, and the final belief.
    """
    running = torch.ones(len(tasks), dtype=torch.bool, device=tasks.device)
    observation = family.reset(tasks, starts)
    belief = agent.begin_episode(told(agent, belief, tasks), running, stream)
    transitions = []
    for step in range(family.horizon):
        stream.log = draws = list[tuple[Draw, tuple[int, ...]]]()
        label = family.oracle_action(tasks, observation) if labelled and family.has_controller else None
        choice = agent.act(belief, observation, greedy=greedy, stream=stream)
        transition = take(agent, choice, family, tasks.dtype, observation, running, step)
        stream.log = None
        transitions.append(transition if label is None else transition.copy().set("optimal_action", label))
        belief = agent.observe(belief, transition)
        observation = transition["next_observation"]
        running = running & ~(transition["terminated"] | transition["truncated"])
        if family.terminates and not running.any():
            break
    left = family.horizon - len(transitions)
    for draw in draws * left:  # So a trial's later draws do not depend on which others share its batch.
        stream.draw(*draw)
    episodes = stacked(transitions)
    if left:
        padding = transitions[-1].copy().set("mask", running).unsqueeze(1).expand(len(tasks), left)
        episodes = TensorDict.cat([episodes, padding], dim=1)
    check_discrete(agent, family, episodes)
    check_finite(family, episodes)
    return episodes, belief


def replay_in_tasks(family: TaskFamily, tasks: Tensor, logged: TensorDict) -> TensorDict:
    """What the (N, P) tasks make of each of (N, any) logged observations and actions. The family must have `place`.

    A row is masked if its state cannot be recovered, or its step diverges.
    """
    rows = []
    for row in logged.unbind(1):
        recovered = family.place(tasks, row["observation"])
        outcome = family.step(row["action"])
        mask = row["mask"] & recovered & ~outcome.get("diverged", ~row["mask"])
        replayed = outcome.select("next_observation", "reward", "sparse_reward", "terminated", strict=False)
        rows.append(row.copy().update(replayed).set("mask", mask))
    return stacked(rows)


def episode_return(episodes: TensorDict) -> Tensor:
    """(..., T) -> (...): the undiscounted sum of the reward that the family is scored by."""
    return scored_reward(episodes).where(episodes["mask"], 0).sum(dim=-1)
