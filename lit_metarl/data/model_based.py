"""The DataModule for MBPO: real replay of one task, and a buffer of the model's rollouts beside it."""

from collections.abc import Sequence
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.errors import InputError, require_range
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.needs import LearningAgent, ModelReplay, needs_of
from lit_metarl.core.random import Stream
from lit_metarl.core.storage.checkpoint import BUFFER
from lit_metarl.core.workers import Workers
from lit_metarl.data.buffers.packing import pack
from lit_metarl.data.buffers.replay import ReplayBuffer
from lit_metarl.data.off_policy import OffPolicyDataModule

# Rounding can put a row on the other side of a threshold.
_TOLERATED_DISAGREEMENT = 0.02


def scheduled_length(schedule: Sequence[int], env_steps: int) -> int:
    first, last, shortest, longest = schedule
    return shortest + (longest - shortest) * min(max(env_steps - first, 0), last - first) // (last - first)


class ModelBasedDataModule(OffPolicyDataModule):
    """Now and then has the method fit its model and roll out in it, and mixes those rows into the batches.

    The ranks share the fit, and each makes all rollouts. The other arguments are `OffPolicyDataModule`'s,
    and the defaults those of MBPO's authors.

    Args:
        family: The environment, by name or class.
        real_share: The share of each task's rows that is real, rounded down. With 1 there is no model.
        refit_steps: Environment steps between fits. Each is followed by rollouts.
        model_starts: How many, each from a real observation.
        schedule: [s₀, s₁, k₀, k₁]. Their length grows linearly from k₀ to k₁, rounded down, between s₀ and s₁
            environment steps.
        retained_fits: The model buffer has room for the rollouts of so many fits.
    """

    kind = "ModelBasedDataModule"

    def __init__(
        self,
        family: TaskFamily | str,
        *,
        real_share: float = 0.05,
        refit_steps: int = 250,
        model_starts: int = 100_000,
        schedule: Sequence[int] = (0, 1, 1, 1),
        retained_fits: int = 4,
        **settings: Any,
    ) -> None:
        require_range(0, 1, real_share=real_share)
        require_range(1, refit_steps=refit_steps, model_starts=model_starts, retained_fits=retained_fits)
        whole = len(schedule) == 4 and all(float(number).is_integer() for number in schedule)
        if not (whole and 0 <= schedule[0] < schedule[1] and 1 <= schedule[2] <= schedule[3]):
            raise InputError(
                f"schedule is {list(schedule)}. Give [first step, last step, first length, last length], as whole "
                "numbers, with the steps rising from 0 or more, and the lengths at least 1 and not falling."
            )
        self.refit_steps, self.model_starts = refit_steps, model_starts
        self.schedule, self.retained_fits = [int(number) for number in schedule], retained_fits
        super().__init__(family, **settings)
        self._real_rows = int(real_share * self.rows_per_task)
        if len(self.split["train"]) > 1:
            raise InputError(
                f"MBPO learns one task, and there are {len(self.split['train'])}. "
                "Name one in train_tasks, and set test_tasks to train."
            )
        if real_share < 1 and self.family.ends(torch.zeros(1, self.spec.observation_size)) is None:
            raise InputError(
                f"{self.family.name} can terminate, but has no rule that tells a model's rollouts when. Give a "
                "GymnasiumFamily its `termination`, which may be `never`, or write `ends` for your own family."
            )

    def _start_afresh(self) -> None:
        super()._start_afresh()
        # The environment steps at the latest fit and rollouts, their length, and what they measured.
        self._model: dict[str, Any] = {"fitted": None, "imagined": None, "length": 1, "metrics": {}}
        self._imagined = self._model_buffer(1)

    def _model_buffer(self, length: int) -> ReplayBuffer:
        return ReplayBuffer(self.spec, 1, self.retained_fits * length * self.model_starts)

    def metrics(self) -> dict[str, float]:
        return super().metrics() | self._model["metrics"]

    # The model's turn

    def _before_rollout(self, method: LearningAgent, due: bool) -> None:
        model = self._model
        if self._real_rows == self.rows_per_task:
            return
        if model["fitted"] is None or (due and self.env_steps >= model["fitted"] + self.refit_steps):
            real = self._buffer.everything(0)
            self._check_rule(real)
            metrics = needs_of(method, ModelReplay).model.fit_model(
                real, self._stream(method, "fit"), self.check_signals
            )
            model |= {"fitted": self.env_steps, "metrics": model["metrics"] | metrics}
        if model["imagined"] != model["fitted"]:
            self._roll_out(method)

    def _stream(self, method: LearningAgent, name: str) -> Stream:
        return Stream(method.seed, name, self.env_steps, device=method.device)

    def _ends(self, observation: Tensor) -> Tensor:
        ends = self.family.ends(observation)
        assert ends is not None
        return ends

    def _check_rule(self, real: TensorDict) -> None:
        ends = self._ends(real["next_observation"])
        wrong, concerned = int((ends != real["terminated"]).sum()), int((ends | real["terminated"]).sum())
        if wrong > max(_TOLERATED_DISAGREEMENT * concerned, 1):
            raise InputError(
                f"{self.family.name}: its rule for termination disagrees with {wrong} real steps, so the model's "
                "rollouts would end in the wrong places. Correct its `termination` or `ends`."
            )

    def _roll_out(self, method: LearningAgent) -> None:
        stream, length = self._stream(method, "imagine"), scheduled_length(self.schedule, self.env_steps)
        task = torch.zeros(1, dtype=torch.long, device=method.device)
        starts = self._buffer.sample(task, self.model_starts, stream)["observation"][0]
        model = needs_of(method, ModelReplay).model
        rows = pack(model.imagine(starts, length, self._ends, stream, self.check_signals))
        if length != self._model["length"]:
            kept, self._imagined = self._imagined.state_dict(), self._model_buffer(length)
            self._imagined.load_state_dict(kept, rows)
        self._imagined.add(task.expand(len(rows)), rows)
        measured = {"model/scheduled_length": length, "model/rollout_length": len(rows) / self.model_starts}
        self._model |= {
            "imagined": self._model["fitted"],
            "length": length,
            "metrics": self._model["metrics"] | measured,
        }

    def _rows(self, tasks: Tensor, stream: Stream) -> TensorDict:
        real = self._buffer.sample(tasks, self._real_rows, stream)
        if self._real_rows == self.rows_per_task:
            return real
        return TensorDict.cat([real, self._imagined.sample(tasks, self.rows_per_task - self._real_rows, stream)], dim=1)

    # Checkpoints

    def _pack(self) -> dict[str, Any]:
        state = super()._pack() | {"model": dict(self._model)}
        state[BUFFER]["imagined"] = self._imagined.state_dict()
        return state

    def _unpack(self, state: dict[str, Any], method: LearningAgent, workers: Workers) -> None:
        super()._unpack(state, method, workers)
        if BUFFER in state:
            self._model, self._imagined = dict(state["model"]), self._model_buffer(state["model"]["length"])
            self._imagined.load_state_dict(state[BUFFER]["imagined"], workers.tasks)
