"""Estimates an agent's return in held-out tasks from their logs alone, by running it in a model of those.

A model serves any agent, also one whose memory grows within an episode, which fitted Q evaluation does not.
Shapes: K networks of the model, M tasks, R starts per task and network, T steps.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Agent, Belief, Delegating
from lit_metarl.core.needs import Demonstrations, LearningAgent
from lit_metarl.core.random import Stream
from lit_metarl.core.rollout import episode_return, run_episode
from lit_metarl.data.offline import OfflineDataModule
from lit_metarl.evaluation.log_model import MEMBERS, LogModel, ModelFamily
from lit_metarl.evaluation.protocols import evaluating

UPDATES = 3000
#: An estimate means little if more than this share of the agent's steps lie far from all of their task's logs.
MOST_STRAYING = 0.25
#: Student's t for 95%, with the networks as five measurements. Their shared error is of the size of their spread.
_HALF_WIDTH = 2.776 * math.sqrt(1 + 1 / MEMBERS)
_MOST_ROWS, _MOST_NUMBERS, _MOST_OTHER_TASKS, _STARTS, _GUESSES = 2000, 2**26, 200, 10, 8
#: With fewer, the one context that a task-blind policy has would be most tasks' own.
_LEAST_TASKS = 3


@dataclass(frozen=True)
class Estimates:
    """Estimated returns of an episode. Each is (K, M): by each network of the model, in each task.

    Attributes:
        own: The agent's, given a context from the task's logs.
        blind: A task-blind policy's: the agent with one context for all tasks, the best of a few.
        logged: (M,): the mean return of the logs themselves, which is no estimate.
        straying: (M,): the share of the agent's steps that lie far from all of the task's logs.
    """

    own: Tensor
    blind: Tensor | None
    logged: Tensor
    straying: Tensor

    def figures(self, task: int | None = None) -> dict[str, float]:
        """Of the task at that place, or of the mean over all."""

        def chosen(values: Tensor) -> Tensor:
            return values.mean(dim=-1) if task is None else values[..., task]

        mean, reach = chosen(self.own).mean(), _HALF_WIDTH * chosen(self.own).std()
        figures = {"return": mean, "return_low": mean - reach, "return_high": mean + reach}
        figures |= {} if self.blind is None else {"blind_return": chosen(self.blind).mean()}
        figures |= {"logged_return": chosen(self.logged), "straying": chosen(self.straying)}
        return {name: float(value) for name, value in figures.items()}


class _Unlearning(Delegating):
    """Keeps the belief that it begins with."""

    def observe(self, belief: Belief, transition: TensorDict) -> Belief:
        return belief


def _counts_its_steps(agent: Agent) -> bool:
    """Prompt-DT's belief also holds how far its episode has come, so it cannot act on a fixed one."""
    return isinstance(agent, LearningAgent) and isinstance(agent.needs, Demonstrations)


def _returns(steps: TensorDict) -> Tensor:
    """(K, M, R, T) -> (K, M)."""
    return episode_return(steps).mean(dim=-1).cpu()


class Estimator:
    """Fits a model to the logs of some tasks, and of training tasks beside them. It can then judge any agent there."""

    def __init__(self, data: OfflineDataModule, tasks: Sequence[int], like: Agent, updates: int = UPDATES) -> None:
        self._data, self._count = data, len(tasks)
        others = sorted(set(data.split["train"]) - set(tasks))
        self._tasks = torch.tensor([*tasks, *others[:: math.ceil(len(others) / _MOST_OTHER_TASKS) or 1]])
        room = _MOST_NUMBERS // (MEMBERS * len(self._tasks) * data.sampler.table.shape.width)
        rows = max(min(int(data.sampler.counts[self._tasks].max()), _MOST_ROWS, room), 2)
        drawn = data.sampler.sample_with_steps(self._tasks.repeat(MEMBERS), rows, self._stream("rows"))
        self._logs = like.to_own_device(drawn).unflatten(0, (MEMBERS, -1))
        chances = torch.full([len(self._tasks)], 1 / max(len(self._tasks) - self._count, 1))
        chances[: self._count] = 1 / self._count
        # Small logs are learned by heart long before that many updates.
        updates = min(updates, len(self._tasks) * rows // 2)
        model = LogModel(
            self._logs, data.spec.horizon, chances.to(self._logs["reward"]), updates, self._stream("model", like.device)
        )
        self._family = ModelFamily(model, data.spec)

    def _stream(self, name: str, device: torch.device | str = "cpu") -> Stream:
        return Stream(self._data.task_seed, "estimate", name, device=device)

    def estimate(self, agent: Agent, context_rows: int, *, greedy: bool) -> Estimates:
        places, blind = torch.arange(self._count), None
        with evaluating(agent):
            own = self._run(agent, places, self._tasks[places], context_rows, greedy, _STARTS)
            if len(self._tasks) >= _LEAST_TASKS and not _counts_its_steps(agent):
                guess = self._best_guess(agent, context_rows, greedy).expand(self._count)
                blind = _returns(self._run(_Unlearning(agent), places, guess, context_rows, greedy, _STARTS))
            straying = [self._straying(self._logs[:, place], own[:, place]) for place in range(self._count)]
        return Estimates(_returns(own), blind, self._logged_returns(), torch.stack(straying).cpu())

    def _run(
        self, agent: Agent, places: Tensor, context_tasks: Tensor, rows: int, greedy: bool, starts: int
    ) -> TensorDict:
        """(K, M, R, T) steps from logged starts, at (M,) places of the model and after (M,) tasks' contexts."""
        inner, data = agent.agent if isinstance(agent, _Unlearning) else agent, self._data
        each, whose = (part.repeat_interleave(starts).repeat(MEMBERS) for part in (places, context_tasks))
        logged = inner.to_own_device(data.sampler.episodes(self._tasks[each], 1, self._stream("starts")))[:, 0]
        # An episode is cut off where the one was whose start it has, so that their returns can be compared.
        limit = logged["mask"].sum(dim=1) + data.dataset.logs.lacks_last_steps
        limit = limit.where(~logged["terminated"].any(dim=1), data.spec.horizon)
        first = logged["observation"][:, 0]
        tasks = torch.column_stack([each.to(first), limit.to(first), first])
        belief = agent.condition(inner.to_own_device(data.logs(inner, whose, rows, self._stream("contexts"))))
        streams: dict[str, Any] = {name: self._stream(name, inner.device) for name in ("stream", "starts")}
        steps, _ = run_episode(agent, belief, self._family, tasks, greedy=greedy, **streams)
        return steps.unflatten(0, (MEMBERS, len(places), starts))

    def _best_guess(self, agent: Agent, rows: int, greedy: bool) -> Tensor:
        """The task whose context does best in others. Both are training tasks, where there are any."""
        places = torch.arange(self._count if len(self._tasks) > self._count else 0, len(self._tasks))
        guesses, judges = (places[:: math.ceil(len(places) / count)] for count in (_GUESSES, 3 * _GUESSES))
        contexts = self._tasks[guesses].repeat_interleave(len(judges))
        steps = self._run(_Unlearning(agent), judges.repeat(len(guesses)), contexts, rows, greedy, 1)
        return self._tasks[
            guesses[int(episode_return(steps).view(MEMBERS, len(guesses), -1).mean(dim=(0, 2)).argmax())]
        ]

    def _straying(self, logs: TensorDict, steps: TensorDict) -> Tensor:
        """A step is far if its nearest logged step is further off than nearly all logged steps are from theirs."""
        logged, taken, everyones = (
            torch.cat([rows["observation"], rows["action"]], dim=-1).flatten(end_dim=-2)
            for rows in (logs, steps[steps["mask"]], self._logs[0, :, :100])
        )
        spread, mean = torch.std_mean(everyones, dim=0)
        logged, taken = (
            (part - mean) / spread.clamp(min=1e-6 * mean.abs() + 1e-12) for part in (logged.unique(dim=0), taken)
        )
        logged, taken = (part[:: math.ceil(len(part) / _MOST_ROWS)] for part in (logged, taken))
        usual = torch.cdist(logged, logged).fill_diagonal_(math.inf).amin(dim=1).quantile(0.95)
        return (torch.cdist(taken, logged).amin(dim=1) > 1.5 * usual.clamp(0.05, 1)).float().mean()

    def _logged_returns(self) -> Tensor:
        tasks, table = self._tasks[: self._count].tolist(), self._data.sampler.table
        if (returns := self._data.dataset.logs.returns) is not None:
            return torch.tensor([returns[task] for task in tasks])
        surveys = [(table.surveys[task], len(table.episodes[task])) for task in tasks]
        return torch.tensor(
            [own.mean[table.shape.columns["reward"]] * own.count / episodes for own, episodes in surveys]
        )


def verdict(figures: dict[str, float]) -> str:
    """An estimate in words."""
    blind = f", and a task-blind policy's {figures['blind_return']:.4g}" if "blind_return" in figures else ""
    text = (
        f"Estimated from the logs, the return is {figures['return']:.4g} ({figures['return_low']:.4g} to "
        f"{figures['return_high']:.4g}){blind}. The logs themselves got {figures['logged_return']:.4g}."
    )
    if figures["straying"] > MOST_STRAYING:
        text += (
            f"\nThe agent strays too far from the logs to be judged: {figures['straying']:.0%} of its steps are unlike "
            "any logged one. Do not rely on the estimate."
        )
    return text
