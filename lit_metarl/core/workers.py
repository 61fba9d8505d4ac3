"""Environments that run one trial after another, and are left and taken up again at any step.

Shapes: N environments, P task parameters, R steps of a rollout.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Agent, Belief
from lit_metarl.core.batches import stacked
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.needs import Relabeller
from lit_metarl.core.random import Stream
from lit_metarl.core.repeating import repeated
from lit_metarl.core.rollout import check_discrete, check_finite, take, told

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
        transition = take(self.agent, choice, self.family, self.dtype, state["observation"], mask, state["step"])
        return repeated(
            _take_in, self.agent, self.relabeller, self.episodes, transition, state, belief, labelling, stream
        )


def _choose(agent: Agent, belief: Belief, observation: Tensor, greedy: bool, stream: Stream) -> TensorDict:
    return agent.act(belief, observation, greedy=greedy, stream=stream)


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
    moved = {
        "observation": transition["next_observation"],
        "position": state["position"] + 1,
        "step": state["step"] + 1,
    }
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
        everywhere = torch.ones_like(state["task"], dtype=torch.bool)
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
        rollout = stacked(transitions)
        check_discrete(agent, self.family, rollout)
        check_finite(self.family, rollout)
        return rollout, state, belief

    def _recall(self, holder: Agent | Relabeller, history: TensorDict | None) -> Belief:
        return holder.prior(self.count) if history is None else holder.condition(history)

    def _begin_episodes(self, belief: Belief, state: TensorDict, mask: Tensor, streams: Streams) -> Belief:
        belief = told(self.agent, belief, self.tasks.index_select(0, state["task"]))
        return self.agent.begin_episode(belief, mask, streams("episodes"))

    def _move_on(self, state: TensorDict, ended: Tensor, over: Tensor, streams: Streams) -> TensorDict:
        """Begin the next episode where one has `ended`, and the next trial where one is `over`."""
        observation, state = state["observation"], state.exclude("observation")
        state["episode"], state["step"] = state["episode"] + ended, state["step"].where(~ended, 0)
        state = self._new_trials(streams).where(over, state)
        starts = self.family.restart(self.tasks[state["task"]], ended, streams("starts"))
        return state.set("observation", starts.where(ended[:, None], observation))
