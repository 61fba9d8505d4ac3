"""Collecting by posterior sampling, as PEARL and SMAC do: whole episodes, in a few tasks at a time.

Shapes: K tasks, N episodes, P task parameters, W numbers per packed row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Spec
from lit_metarl.core.distributed import gather_objects, own_share
from lit_metarl.core.errors import InputError, require_range
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.needs import LearningAgent
from lit_metarl.core.random import Stream
from lit_metarl.core.rollout import run_episode
from lit_metarl.data.buffers.packing import pack
from lit_metarl.data.buffers.replay import ReplayBuffer

# Episodes run in waves of about so many steps. That bounds the memory, and how long a signal waits.
_STEPS_AT_ONCE = 8192


class Rows(NamedTuple):
    """Transitions in the order of their episodes: each one's (any,) task, and its (any, W) numbers."""

    tasks: Tensor
    numbers: Tensor
    diverged: int = 0


def _joined(parts: list[Rows], device: torch.device) -> Rows:
    tasks = torch.cat([part.tasks.to(device) for part in parts])
    numbers = torch.cat([part.numbers.to(device) for part in parts])
    return Rows(tasks, numbers, sum(part.diverged for part in parts))


@dataclass(frozen=True)
class Phases:
    """Episodes per task in a round.

    Those of the `prior` come first. Each `posterior` one acts on all before it. The `extra` ones act on all of
    those, and are never context themselves: what an adapted policy does gives its task away. Before them, a task
    whose episodes were too short to fill a context gets more of the prior.
    """

    prior: int
    posterior: int = 0
    extra: int = 0

    def __post_init__(self) -> None:
        require_range(1, prior_episodes=self.prior)
        require_range(0, posterior_episodes=self.posterior, extra_episodes=self.extra)


def with_sparse_reward(rows: TensorDict, family: TaskFamily) -> TensorDict:
    return rows.set("sparse_reward", family.sparse_reward(rows["reward"])) if family.sparse else rows


class Contexts(NamedTuple):
    """What an adapted episode is conditioned on: so many `rows`, consecutive if `ordered`."""

    spec: Spec
    rows: int
    ordered: bool = False


@dataclass(frozen=True)
class Round:
    """Changes nothing, so a run that is stopped in the middle of one can repeat it. All ranks get the same rows."""

    method: LearningAgent
    family: TaskFamily
    #: From (N,) task indices to the (N, P) parameters that their episodes run with.
    parameters: Callable[[Tensor, Stream], Tensor]
    contexts: Contexts
    name: tuple[str | int, ...]
    #: Called between waves, on every rank.
    check_signals: Callable[[], None]

    def run(self, tasks: Tensor, phases: Phases) -> tuple[Rows, Rows]:
        """In the (K,) distinct tasks: the rows that are fit for contexts, and all rows."""
        contexts = ReplayBuffer(self.contexts.spec, int(tasks.max()) + 1, 2**62)
        parts: list[Rows] = []

        def collect(chosen: Tensor, count: int, *, adapted: bool) -> None:
            parts.append(rows := self._episodes(chosen, count, contexts if adapted else None, len(parts)))
            if not adapted and not torch.isin(chosen, rows.tasks).all():
                raise InputError(
                    f"{self.family.name}: in some task every episode diverges at once. Leave that task out."
                )
            contexts.add(rows.tasks, rows.numbers)

        collect(tasks, phases.prior, adapted=False)
        for _ in range(phases.posterior):
            collect(tasks, 1, adapted=True)
        while len(short := tasks[contexts.sizes[tasks] < self.contexts.rows]):
            collect(short, phases.prior, adapted=False)
        for_contexts = _joined(parts, tasks.device)
        if phases.extra:
            parts.append(self._episodes(tasks, phases.extra, contexts, len(parts)))
        return for_contexts, _joined(parts, tasks.device)

    def _episodes(self, tasks: Tensor, count: int, contexts: ReplayBuffer | None, phase: int) -> Rows:
        parts: list[Rows] = []
        for wave, chosen in enumerate(
            tasks.repeat_interleave(count).split(max(1, _STEPS_AT_ONCE // self.family.horizon))
        ):
            self.check_signals()
            share = own_share(len(chosen))
            streams = [
                Stream(self.method.seed, *self.name, phase, wave, name, device=tasks.device, share=(share, len(chosen)))
                for name in ("contexts", "actions", "starts")
            ]
            own = self._wave(chosen[share], contexts, *streams) if len(chosen[share]) else None
            parts += filter(None, gather_objects(own))
        return _joined(parts, tasks.device)

    @torch.no_grad()
    def _wave(
        self, tasks: Tensor, contexts: ReplayBuffer | None, rows: Stream, actions: Stream, starts: Stream
    ) -> Rows:
        method = self.method
        belief = method.prior(len(tasks))
        if contexts is not None:
            context = contexts.sample(tasks, self.contexts.rows, rows, ordered=self.contexts.ordered)
            belief = method.condition(with_sparse_reward(context, self.family))
        parameters = self.parameters(tasks, rows)
        steps, _ = run_episode(method, belief, self.family, parameters, greedy=False, stream=actions, starts=starts)
        kept = steps["mask"] & ~steps["diverged"] if "diverged" in steps else steps["mask"]
        owners = tasks[:, None].expand_as(kept)
        return Rows(owners[kept].cpu(), pack(steps)[kept].cpu(), int(steps["mask"].sum() - kept.sum()))


class Memory:
    """Two buffers for each of K tasks: one for the encoder, and one for the policy and critics."""

    def __init__(self, spec: Spec, tasks: int, capacity: int) -> None:
        self.contexts, self.transitions = (ReplayBuffer(spec, tasks, capacity) for _ in range(2))

    def add(self, for_contexts: Rows, everything: Rows) -> None:
        self.contexts.add(*for_contexts[:2])
        self.transitions.add(*everything[:2])

    def state_dict(self) -> dict[str, Any]:
        return {"contexts": self.contexts.state_dict(), "transitions": self.transitions.state_dict()}

    def load_state_dict(self, state: dict[str, Any], like: Tensor) -> None:
        self.contexts.load_state_dict(state["contexts"], like)
        self.transitions.load_state_dict(state["transitions"], like)


def choose_tasks(candidates: Tensor, count: int, stream: Stream) -> Tensor:
    """Up to `count` of them, each at most once."""
    return candidates[stream.uniform(candidates.float()).argsort()[:count]]
