"""Collecting a few steps at a time, in environments that keep running between updates."""

import warnings
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Belief
from lit_metarl.core.distributed import gather_rows, own_share
from lit_metarl.core.errors import InputError
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.needs import LearningAgent, Relabeller
from lit_metarl.core.random import Stream
from lit_metarl.core.workers import Streams, Workers


class StepCollector:
    """The ranks share the environments. Checkpoints hold all of them, so a run can go on with other devices.

    Args:
        family: It must be stepped by nothing else.
        tasks: (all tasks, P) parameters.
        episodes: Episodes per trial.
        environments: How many run side by side, over all ranks.
    """

    def __init__(self, family: TaskFamily, tasks: Tensor, episodes: int, environments: int) -> None:
        self._family, self._tasks, self._episodes, self._environments = family, tasks, episodes, environments
        #: How many have been made. It names their random streams.
        self.rollouts = 0
        #: Where this rank's environments stand, as `Workers` has it. None before the first rollout.
        self.state: TensorDict | None = None

    def workers(self, method: LearningAgent, choices: Tensor, relabeller: Relabeller | None = None) -> Workers:
        """This rank's, from the (environments, any) task indices that each may draw."""
        tasks, own = self._tasks.to(method.device, method.dtype), choices[own_share(self._environments)]
        return Workers(method, self._family, tasks, own.to(method.device), self._episodes, relabeller)

    def _streams(self, workers: Workers, seed: int) -> Streams:
        share, rollout = (own_share(self._environments), self._environments), self.rollouts
        return lambda *name: Stream(seed, "rollout", rollout, *name, device=workers.tasks.device, share=share)

    def run(self, workers: Workers, seed: int, history: TensorDict | None, steps: int) -> tuple[TensorDict, Belief]:
        """The (environments, steps) transitions of this rank, and the agent's belief after them."""
        streams = self._streams(workers, seed)
        state = workers.start(streams) if self.state is None else self.state
        rollout, self.state, belief = workers.run(state, history, steps, streams)
        self.rollouts += 1
        return rollout, belief

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = {"rollouts": self.rollouts}
        if self.state is not None:
            state["workers"] = gather_rows(self.state.copy().update({"family": self._family.state})).to_dict()
        return state

    def load_state_dict(self, state: dict[str, Any], method: LearningAgent, workers: Workers) -> None:
        self.rollouts = state["rollouts"]
        everyone = TensorDict(state["workers"], batch_size=[self._environments])
        stored = method.to_own_device(everyone[own_share(self._environments)])
        simulators = stored.select("family").to_dict()["family"]
        del stored["family"]
        if _layout(workers.start(self._streams(workers, method.seed))) != _layout(stored):
            raise InputError(
                "The checkpoint's unfinished trials do not fit the model's settings. "
                "Keep its mixture_size and mixture_of, or start a new run."
            )
        if self._family.restore(workers.tasks[stored["task"]], simulators):
            self.state = stored
        else:
            self.state = workers.start(self._streams(workers, method.seed))
            method.note_change("its trials began anew")
            warnings.warn(
                f"{self._family.name} does not repeat an episode from its seed and actions, so its state cannot be "
                "saved. The run resumes at an episode boundary, with new trials, and will differ from an unbroken one.",
                stacklevel=1,
            )


def _layout(state: TensorDict) -> dict[Any, torch.Size]:
    return {key: value.shape for key, value in state.flatten_keys().items()}
