"""A simulator that is learned from logs, in which any agent can be run.

Several networks each predict a step's reward, change and termination from the observation, the action and a learned
vector for the task. All tasks share the networks, so a task with few logs profits from the others. Each network learns
from a resample of the logs of its own, so they disagree where the logs leave things open.

Shapes: K networks, M tasks, R rows per task, N trials, S observation size, A action size.
"""

from itertools import pairwise

import torch
from tensordict import TensorDict
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, silu

from lit_metarl.core.agent import Spec
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.random import Stream

MEMBERS = 5
_TASK_SIZE, _WIDTH, _BATCH, _LEARNING_RATE = 8, 64, 192, 6e-3
#: An entry of the observation that takes no more values than this keeps to them, in one of at most so many patterns.
_FEW_VALUES, _MOST_PATTERNS = 10, 2000


def _standard(values: Tensor) -> tuple[Tensor, Tensor]:
    spread, mean = torch.std_mean(values.flatten(end_dim=-2), dim=0)
    return mean, spread.where(spread > 1e-6 * mean.abs(), mean.abs().clamp(min=1))


def _scaled(values: Tensor, mean: Tensor, spread: Tensor) -> Tensor:
    return (values - mean) / spread


class LogModel:
    """Fitted when it is made.

    Args:
        logs: (K, M, R) transitions, with their `step`.
        horizon: The steps of the longest episode.
        chances: (M,): how often each task is drawn for a batch.
    """

    def __init__(self, logs: TensorDict, horizon: int, chances: Tensor, updates: int, stream: Stream) -> None:
        # Logs often end or pay at the time limit, which no observation shows. So the networks are told of that step,
        # unless most episodes that reach it lack its row.
        last, before = logs["step"] == horizon - 1, (logs["step"] == horizon - 2) & ~logs["terminated"]
        self._last_step = horizon - 1 if 2 * last.sum() > before.sum() else -1
        inputs = torch.cat([logs["observation"], logs["action"], logs["step"][..., None] == self._last_step], dim=-1)
        outputs = torch.cat([logs["reward"][..., None], logs["next_observation"] - logs["observation"]], dim=-1)
        self._input_units, self._output_units = _standard(inputs), _standard(outputs)
        reached = torch.cat([logs["reward"][..., None], logs["next_observation"]], dim=-1).flatten(end_dim=-2)
        self._range = reached.amin(dim=0), reached.amax(dim=0)
        self._few = torch.tensor([len(entry.unique()) <= _FEW_VALUES for entry in reached.T[1:]], device=inputs.device)
        self._patterns = reached[:, 1:][:, self._few].unique(dim=0) if self._few.any() else None
        self.terminates = bool(logs["terminated"].any())

        def drawn(scale: float, *shape: int) -> nn.Parameter:
            return nn.Parameter(scale * stream.normal(inputs.new_empty(MEMBERS, *shape)))

        sizes = [inputs.shape[-1] + _TASK_SIZE, _WIDTH, _WIDTH, _WIDTH, 2 * outputs.shape[-1] + 1]
        self._tasks = drawn(0.1, logs.shape[1], _TASK_SIZE)
        self._layers = [(drawn(ins**-0.5, ins, outs), drawn(0.1, 1, outs)) for ins, outs in pairwise(sizes)]
        inputs, outputs = _scaled(inputs, *self._input_units), _scaled(outputs, *self._output_units)
        self._fit(inputs, outputs, logs["terminated"].to(inputs), chances, updates, stream)

    def _forward(self, inputs: Tensor, tasks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(K, any, S + A + 1) and (K, any) -> the outputs' means and log variances, and the logit of terminating."""
        hidden = torch.cat([inputs, self._tasks.take_along_dim(tasks[..., None], dim=1)], dim=-1)
        for index, (weight, bias) in enumerate(self._layers):
            hidden = bias.baddbmm(silu(hidden) if index else hidden, weight)
        mean, log_variance = hidden[..., 1:].chunk(2, dim=-1)
        return mean, log_variance.clamp(-12, 3), hidden[..., 0]

    @torch.enable_grad()
    def _fit(
        self, inputs: Tensor, outputs: Tensor, ends: Tensor, chances: Tensor, updates: int, stream: Stream
    ) -> None:
        optimiser = torch.optim.AdamW(
            [self._tasks, *(part for layer in self._layers for part in layer)], weight_decay=0.01, fused=True
        )
        members, bounds = (
            torch.arange(MEMBERS, device=inputs.device)[:, None],
            (chances / chances.sum()).cumsum(dim=0)[:-1],
        )
        for update in range(updates):
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(1, 2 * (1 - update / updates))
            for_task, for_row = stream.uniform(inputs.new_empty(2, MEMBERS, _BATCH))
            places = members, (tasks := torch.searchsorted(bounds, for_task)), (for_row * inputs.shape[2]).long()
            mean, log_variance, logit = self._forward(inputs[places], tasks)
            # Each entry's error is weighed by its own size, so that a noisy one does not drown one that can be known.
            # Where a terminal step leads is of no use, and a table may not have it.
            squares = (mean - outputs[places]).square()
            squares = torch.cat([squares[..., :1], squares[..., 1:] * (1 - ends[places][..., None])], dim=-1)
            loss = (squares.mean(dim=1) + 1e-4).sqrt().sum() + 0.05 * (
                squares.detach() / log_variance.exp() + log_variance
            ).mean(dim=1).sum()
            loss = loss + MEMBERS * binary_cross_entropy_with_logits(logit, ends[places])
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], 10)
            optimiser.step()

    def step(self, observation: Tensor, action: Tensor, tasks: Tensor, step: int, stream: Stream) -> dict[str, Tensor]:
        """A draw of what follows (K, any) steps. It stays within the range of the logs."""
        (centre, unit), (mean_outcome, spread) = self._input_units, self._output_units
        inputs = torch.cat([observation, action, torch.full_like(action[..., :1], step == self._last_step)], dim=-1)
        mean, log_variance, logit = self._forward((inputs - centre) / unit, tasks)
        outcome = mean_outcome + spread * (mean + (log_variance / 2).exp() * stream.normal(mean))
        outcome[..., 1:] += observation
        # A reward's noise is left unbounded, since cutting one side off would move its mean.
        reward = (mean_outcome + spread * mean)[..., 0]
        reward = outcome[..., 0] - reward + reward.clamp(self._range[0][0], self._range[1][0])
        following = outcome[..., 1:].clamp(self._range[0][1:], self._range[1][1:])
        if self._patterns is not None and len(self._patterns) <= _MOST_PATTERNS:
            nearest = torch.cdist(following[..., self._few].flatten(end_dim=1), self._patterns).argmin(dim=1)
            following[..., self._few] = self._patterns[nearest].unflatten(0, tasks.shape)
        terminated = (stream.uniform(logit) < logit.sigmoid()) & self.terminates
        return {"reward": reward, "next_observation": following, "terminated": terminated}


class ModelFamily(TaskFamily):
    """The model as a family. A task is its index there, a time limit and a start. Trials lie network by network."""

    name = "the model of the logs"

    def __init__(self, model: LogModel, spec: Spec) -> None:
        super().__init__(spec.horizon)
        self._model, self.terminates = model, model.terminates
        self.observation_size, self.action_size = spec.sizes
        self.discrete, self.choices = spec.discrete, spec.choices

    def reset(self, tasks: Tensor, stream: Stream) -> Tensor:
        self._stream, self._steps = stream, 0
        self.state = {"task": tasks[:, 0].long(), "limit": tasks[:, 1], "observation": tasks[:, 2:]}
        return self.state["observation"]

    def step(self, action: Tensor) -> TensorDict:
        observation, action, tasks = (
            part.unflatten(0, (MEMBERS, -1)) for part in (self.state["observation"], action, self.state["task"])
        )
        outcome = TensorDict(self._model.step(observation, action, tasks, self._steps, self._stream), tasks.shape)
        self._steps, outcome = self._steps + 1, outcome.flatten()
        self.state = self.state | {"observation": outcome["next_observation"]}
        return outcome.set("truncated", self.state["limit"] <= self._steps)
