"""The only place that steps an environment with an agent: by whole episodes, or by trials without end.

Shapes: N tasks, P task parameters, R steps of a rollout.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Agent, Belief, Memoryless, scored_reward
from lit_metarl.core.choices import best_action
from lit_metarl.core.errors import InputError
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.needs import Relabeller
from lit_metarl.core.random import Draw, Stream
from lit_metarl.core.repeating import repeated

_CPU = torch.device("cpu")


def random_actions(family: TaskFamily, like: Tensor, stream: Stream) -> Tensor:
    """(N, A), uniform, with the length, precision and device of `like`."""
    dtype = torch.promote_types(like.dtype, torch.float32)
    drawn = stream.uniform(like.new_empty(len(like), family.action_size, dtype=dtype))
    return best_action(drawn, family.action_choices) if family.discrete else 2 * drawn - 1


def check_finite(family: TaskFamily, steps: TensorDict) -> None:
    """Blame the family for NaN in masked (N, T) steps, unless an action had it first."""
    finite = steps["reward"].isfinite()
    if not family.observes_bytes:
        finite &= steps["next_observation"].isfinite().all(dim=-1)
    spoiled = steps["mask"] & ~finite
    first = spoiled & (spoiled.cumsum(dim=1) == 1)
    if (first & steps["action"].isfinite().all(dim=-1)).any():
        raise InputError(f"{family.name}: `step` gave an observation or reward with NaN or infinity. Keep them finite.")


@dataclass(frozen=True)
class Uniform(Memoryless):
    """Acts at random."""

    family: TaskFamily
    device: torch.device = _CPU

    def act(self, belief: Belief, observation: Tensor, *, greedy: bool, stream: Stream) -> TensorDict:
        return TensorDict({"action": random_actions(self.family, observation, stream)}, batch_size=[len(observation)])


def _told(agent: Agent, belief: Belief, tasks: Tensor) -> Belief:
    """The one way in which a true task reaches an agent."""
    return belief.copy().set("latent", tasks) if agent.privilege == "task" else belief


def _check_choice(agent: Agent, choice: object, shape: tuple[int, int]) -> None:
    action = choice.get("action", None) if isinstance(choice, TensorDict) else None
    if action is None or action.shape != shape:
        found = f"a {type(choice).__name__} with no action" if action is None else f"actions of {tuple(action.shape)}"
        raise InputError(f"{type(agent).__name__}.act gave {found}. Give a TensorDict with an `action` of {shape}.")


def _check_discrete(agent: Agent, family: TaskFamily, steps: TensorDict) -> None:
    """A mixture of options could do what no single one can, and so beat the oracle."""
    if family.discrete:
        wrong = (steps["action"] != best_action(steps["action"], family.action_choices)).any(dim=-1)
        if (wrong & steps["mask"]).any():
            raise InputError(
                f"{type(agent).__name__}.act gave an action that is not one-hot, and {family.name} takes choices of "
                f"{list(family.action_choices)} options. Give one-hot vectors, or use a family with continuous actions."
            )


def _choose(agent: Agent, belief: Belief, observation: Tensor, greedy: bool, stream: Stream) -> TensorDict:
    return agent.act(belief, observation, greedy=greedy, stream=stream)


def _take(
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
    transition.update(family.step(transition["action"]))
    # The time limit holds even if a family forgets it.
    truncated = transition["truncated"] | (step >= family.horizon - 1)
    transition.update({"observation": observation, "mask": mask, "truncated": truncated})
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
    belief = agent.begin_episode(_told(agent, belief, tasks), running, stream)
    transitions = []
    for step in range(family.horizon):
        stream.log = draws = list[tuple[Draw, tuple[int, ...]]]()
        label = family.oracle_action(tasks, observation) if labelled and family.has_controller else None
        choice = agent.act(belief, observation, greedy=greedy, stream=stream)
        transition = _take(agent, choice, family, tasks.dtype, observation, running, step)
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
    episodes = TensorDict.stack(transitions, dim=1)
    if left:
        padding = transitions[-1].copy().set("mask", running).unsqueeze(1).expand(len(tasks), left)
        episodes = TensorDict.cat([episodes, padding], dim=1)
    _check_discrete(agent, family, episodes)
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
    return TensorDict.stack(rows, dim=1)


def episode_return(episodes: TensorDict) -> Tensor:
    """(..., T) -> (...): the undiscounted sum of the reward that the family is scored by."""
    return scored_reward(episodes).where(episodes["mask"], 0).sum(dim=-1)


#: Gives the stream of a name, shared among the ranks by environment.
Streams = Callable[..., Stream]


#: A transition, where it ended an episode, and then the workers' state, the agent's belief and any relabeller's.
_Advanced = tuple[TensorDict, Tensor, TensorDict, Belief, Belief | None]


@dataclass(frozen=True)
class _Stepper:
    """One step of `Workers`. It is `repeated` as a whole, and in the agent's two halves for families that cannot be."""

    agent: Agent
    family: TaskFamily
    dtype: torch.dtype
    episodes: int
    relabeller: Relabeller | None

    def advance(self, *arguments: Any) -> _Advanced:
        if not self.family.in_torch:
            return self._advance(*arguments)
        advanced, self.family.state = repeated(_Stepper._advance_from, self, self.family.state, *arguments)
        return advanced

    def _advance_from(self, simulated: dict[str, Tensor], *arguments: Any) -> tuple[_Advanced, dict[str, Tensor]]:
        self.family.state = simulated
        return self._advance(*arguments), self.family.state

    def _advance(
        self, state: TensorDict, belief: Belief, labelling: Belief | None, mask: Tensor, stream: Stream
    ) -> _Advanced:
        choice = repeated(_choose, self.agent, belief, state["observation"], False, stream)
        transition = _take(self.agent, choice, self.family, self.dtype, state["observation"], mask, state["step"])
        return repeated(_take_in, self.agent, self.relabeller, self.episodes, transition, state, belief, labelling, stream)


def _take_in(
    agent: Agent,
    relabeller: Relabeller | None,
    episodes: int,
    transition: TensorDict,
    state: TensorDict,
    belief: Belief,
    labelling: Belief | None,
    stream: Stream,
) -> _Advanced:
    if "sparse_reward" in transition:  # The dense one would give the task away.
        transition["reward"] = transition.pop("sparse_reward")
    if relabeller is not None and labelling is not None:
        transition.update(relabeller.relabel(labelling, state["imagined"], transition, stream))
        labelling = relabeller.observe(labelling, transition)
    belief = agent.observe(belief, transition)

    ended = transition["terminated"] | transition["truncated"]
    over = ended & (state["episode"] == episodes - 1)
    counters = {key: state[key] for key in ("task", "position", "step", "episode")}
    transition.update(counters | {"trial_over": over, "next_latent": belief["latent"]})
    moved = {"observation": transition["next_observation"], "position": state["position"] + 1, "step": state["step"] + 1}
    return transition, ended, state.copy().update(moved), belief, labelling


@dataclass(frozen=True)
class Workers:
    """N environments that each run one trial after another, in tasks drawn from their row of `choices`.

    All that changes is in the family and in an (N,) TensorDict, the `state`, so that a rollout can end
    anywhere. That has the `task`'s index, the `observation` to act on, how many steps the trial (`position`)
    and the episode (`step`) have had, the `episode`'s index, and any `imagined` task.
    """

    agent: Agent
    family: TaskFamily
    #: (all tasks, P), on the agent's device.
    tasks: Tensor
    #: (N, any) task indices.
    choices: Tensor
    episodes: int
    relabeller: Relabeller | None = None

    @property
    def count(self) -> int:
        return len(self.choices)

    def start(self, streams: Streams) -> TensorDict:
        """The state at the start of a trial in every environment."""
        state = self._new_trials(streams)
        return state.set("observation", self.family.reset(self.tasks[state["task"]], streams("starts")))

    def _new_trials(self, streams: Streams) -> TensorDict:
        zeros = self.choices.new_zeros(self.count)
        task = self.choices.gather(1, streams("tasks").integers(zeros + self.choices.shape[1], 1))[:, 0]
        state = TensorDict({"task": task, "position": zeros, "step": zeros, "episode": zeros}, batch_size=[self.count])
        if self.relabeller is not None:
            state["imagined"] = self.relabeller.imagine(streams("imagined"))
        return state

    @torch.no_grad()
    def run(
        self, state: TensorDict, history: TensorDict | None, steps: int, streams: Streams
    ) -> tuple[TensorDict, TensorDict, Belief]:
        """Go on for `steps` from `state`. Beliefs are formed anew from the `history` of unfinished trials.

        Returns:
            The (N, R) transitions, the state after them and the agent's belief there. Beyond the usual
            keys, transitions have the state's counters, `trial_over`, `next_latent` and `imagined`.
        """
        agent, relabeller, stream = self.agent, self.relabeller, streams("actions")
        state, everywhere = state.copy(), torch.ones_like(state["task"], dtype=torch.bool)
        belief = self._begin_episodes(self._recall(agent, history), state, everywhere, streams)
        labelling = None if relabeller is None else self._recall(relabeller, history)
        transitions, stepper = [], _Stepper(agent, self.family, self.tasks.dtype, self.episodes, relabeller)
        for index in range(steps):
            transition, ended, state, belief, labelling = stepper.advance(state, belief, labelling, everywhere, stream)
            transitions.append(transition)
            if ended.any():
                # Ranks differ in when they get here, so each step has streams of its own for it.
                own, over = partial(streams, index), transition["trial_over"]
                state = self._move_on(state, ended, over, own)
                belief = self._begin_episodes(agent.prior(self.count).where(over, belief), state, ended, own)
                if relabeller is not None and labelling is not None:
                    labelling = relabeller.prior(self.count).where(over, labelling)
        rollout = TensorDict.stack(transitions, dim=1)
        _check_discrete(agent, self.family, rollout)
        check_finite(self.family, rollout)
        return rollout, state, belief

    def _recall(self, holder: Agent | Relabeller, history: TensorDict | None) -> Belief:
        return holder.prior(self.count) if history is None else holder.condition(history)

    def _begin_episodes(self, belief: Belief, state: TensorDict, mask: Tensor, streams: Streams) -> Belief:
        return self.agent.begin_episode(_told(self.agent, belief, self.tasks[state["task"]]), mask, streams("episodes"))

    def _move_on(self, state: TensorDict, ended: Tensor, over: Tensor, streams: Streams) -> TensorDict:
        """Begin the next episode where one has `ended`, and the next trial where one is `over`."""
        observation, state = state["observation"], state.exclude("observation")
        state["episode"], state["step"] = state["episode"] + ended, state["step"].where(~ended, 0)
        state = self._new_trials(streams).where(over, state)
        starts = self.family.restart(self.tasks[state["task"]], ended, streams("starts"))
        return state.set("observation", starts.where(ended[:, None], observation))
