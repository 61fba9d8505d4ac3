"""`evaluate`: scores any agent under any protocol, with no Trainer. Shapes: K tasks, R repeats, E episodes, T steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Agent
from lit_metarl.core.errors import InputError, listing, require_choice, require_range
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.limits import check_steps
from lit_metarl.core.process.devices import exact_arithmetic
from lit_metarl.core.settings import class_path
from lit_metarl.data.base import TaskDataModule
from lit_metarl.data.datasets.scaling import ActionBounds
from lit_metarl.data.simulated import TaskChoice
from lit_metarl.envs.registry import make_family, own_classes
from lit_metarl.evaluation.protocols import FOR_ANY_TASK, PROTOCOLS, ProtocolName, TaskSource, Trials, evaluating
from lit_metarl.evaluation.scores import score, summarise
from lit_metarl.methods.base import ADAPTING_EPISODES, Method

_WITHOUT_DATA = ("online", "non_prior")
_USUAL: dict[str, Any] = {
    "episodes": None,
    "repeats": 10,
    "prior_episodes": 0,
    "context_rows": None,
    "late_inference": False,
    "greedy": True,
}


@dataclass(frozen=True)
class Scores:
    """What `evaluate` has measured. `scores["return"]` is short for `scores.metrics["return"]`.

    Attributes:
        tasks: The (K, P) parameters of the tasks.
        trials: (K, R): every trial's `return`, `trial_return`, `episode_<k>`, and whatever else the family measures.
        transitions: (K, R, E, T): every step, with `mask` false after an episode has ended.
    """

    tasks: Tensor
    trials: TensorDict
    transitions: TensorDict

    @property
    def metrics(self) -> dict[str, float]:
        """The means, under the names that `test` gives them. `<name>_std` is the spread between tasks."""
        return summarise(self.trials)

    def __getitem__(self, name: str) -> float:
        return self.metrics[name]

    def __repr__(self) -> str:
        return f"Scores({self.metrics})"


@runtime_checkable
class HoldsAgent(Protocol):
    """What `load_agent` gives."""

    @property
    def batched(self) -> Agent: ...

    @property
    def greedy(self) -> bool: ...


@dataclass(frozen=True)
class _Tasks:
    tasks: Tensor
    split: dict[str, list[int]]
    task_seed: int


def evaluate(
    agent: Agent | HoldsAgent,
    family: TaskFamily | str | Mapping[str, Any],
    *,
    protocol: ProtocolName = "online",
    tasks: str | Sequence[int] | Tensor = "test",
    parameters: Sequence[float | Sequence[float]] | Tensor | None = None,
    data: TaskDataModule | None = None,
    episodes: int | None = None,
    repeats: int | None = None,
    prior_episodes: int | None = None,
    context_rows: int | None = None,
    late_inference: bool | None = None,
    greedy: bool | None = None,
) -> Scores:
    """Run trials of an agent in a batch of tasks, and score them as `lit-metarl test` does.

    The list of tasks and its split are those of `data`. Without that, they are those that a method was trained with,
    and for any other agent the family's own. Every call meets the same starts and contexts. For a trained method,
    the settings that are left at None are those that its run was evaluated with.

    Args:
        agent: A trained method, what `load_agent` gives, or an `Agent` of your own.
        family: The environments, by name or as an instance. The name of a method's own family keeps its settings.
        protocol: Where the context comes from. All but `online` and `non_prior` need `data`.
        tasks: `train`, `val` or `test`, or indices into the list of tasks.
        parameters: Scores these tasks in place of `tasks`. They need not be in the list.
        data: A DataModule with the tasks' logs or buffer.
        episodes: Episodes per trial. The last one gives `return`. By default as many as a method trains on, or 3,
            unless the family has a protocol of its own.
        repeats: Trials per task. By default 10.
        prior_episodes: Episodes that each begin from the prior. Later ones begin from all that was seen.
            By default 0.
        context_rows: Rows that any context but the online one gains per episode. By default the horizon.
        late_inference: Under `non_prior`, follow the timing of CSRO's code. By default not.
        greedy: Whether the agent takes its mean action, as by default. Otherwise it samples.
    """
    if greedy is None and not isinstance(agent, Agent) and isinstance(agent, HoldsAgent):
        greedy = agent.greedy
    agent = _as_agent(agent)
    usual = _USUAL | (agent.lineage.evaluation if isinstance(agent, Method) else {})
    require_choice("protocol", protocol, PROTOCOLS)
    require_range(1, episodes=episodes, repeats=repeats, context_rows=context_rows)
    simulator = _simulator(family, agent)
    try:
        if isinstance(agent, Method):
            _check_fit(agent, simulator, own_tasks=data is None and parameters is None)
        source = _own_tasks(agent, simulator) if data is None else _opened(data, agent, simulator)
        _check_protocol(protocol, agent, data, simulator, listed=parameters is None)
        episodes = episodes or usual["episodes"] or _usual_episodes(agent, simulator)
        repeats, greedy = repeats or usual["repeats"], usual["greedy"] if greedy is None else greedy
        prior_episodes = min(usual["prior_episodes"], episodes) if prior_episodes is None else prior_episodes
        require_range(0, episodes, prior_episodes=prior_episodes)
        rows = context_rows or usual["context_rows"] or simulator.horizon
        table = None if parameters is None else simulator.as_tasks(parameters)
        indices = _chosen(tasks, source, protocol) if table is None else torch.arange(len(table))
        require_range(1, **{"the number of tasks": len(indices)})
        steps = len(indices) * repeats * episodes * max(rows, simulator.horizon)
        check_steps("tasks, repeats, episodes and context_rows", steps)
        timing = prior_episodes, rows, usual["late_inference"] if late_inference is None else late_inference
        trials = Trials(agent, source, simulator, indices, repeats, episodes, greedy, *timing, table=table)
        with evaluating(agent), exact_arithmetic(agent.device):
            transitions = trials.run(protocol)
        if not isinstance(agent, Method) and not transitions["action"][transitions["mask"]].isfinite().all():
            raise InputError(f"{type(agent).__name__}.act gave an action with NaN or infinity. Keep it finite.")
        scores, shape = score(simulator, trials.tasks, transitions), (len(indices), repeats)
        return Scores(trials.tasks[::repeats].cpu(), scores.unflatten(0, shape), transitions.unflatten(0, shape))
    finally:
        if simulator is not family:
            simulator.close()


def _usual_episodes(agent: Agent, family: TaskFamily) -> int:
    if isinstance(agent, Method) and agent.spec:
        return agent.scored_trial(agent.spec, family.scoring)
    return sum(family.scoring or [ADAPTING_EPISODES])


def _as_agent(given: object) -> Agent:
    if isinstance(given, Agent):
        return given
    if isinstance(given, HoldsAgent):
        return given.batched
    raise InputError(f"A {type(given).__name__} is no agent. Subclass lit_metarl.Agent, or load one with load_agent.")


def outline(family: TaskFamily | None) -> tuple[object, ...] | None:
    """What two families must share for an agent of one to act in the other."""
    if family is None:
        return None
    cells, sizes = family.cell_observations(), (family.observation_size, family.action_size, family.task_size)
    return (
        *sizes,
        tuple(family.images),
        family.action_choices,
        family.own_action_bounds,
        None if cells is None else cells.tolist(),
    )


def _trained_family(agent: Agent) -> dict[str, Any]:
    """Its `class_path` and `init_args`, where those are known."""
    stored = (agent.lineage.latest or {}).get("family") if isinstance(agent, Method) else None
    return stored if isinstance(stored, dict) else {}


def _simulator(family: TaskFamily | str | Mapping[str, Any], agent: Agent) -> TaskFamily:
    trained = _trained_family(agent)
    if isinstance(family, str) and family in own_classes() and own_classes()[family] == trained.get("class_path"):
        return resolve_name(trained["class_path"])(**trained.get("init_args", {}))
    return make_family(family)


def _check_fit(method: Method, family: TaskFamily, *, own_tasks: bool) -> None:
    if (spec := method.spec) is None:
        raise InputError(f"This {type(method).__name__} is untrained. Fit it, or load it from a checkpoint.")
    sizes = family.observation_size, family.action_size
    if (spec.sizes, spec.images, spec.action_choices) != (sizes, tuple(family.images), family.action_choices):
        raise InputError(
            f"{family.name} has other observations or actions than the method. Use the family that it knows."
        )
    if spec.sparse and not family.sparse:
        raise InputError(f"{family.name} has no sparse reward, which the method reads. Choose a family that has.")
    trained, latest = _trained_family(method), method.lineage.latest or {}
    # Vectors of the same size can still mean something else.
    if (view := trained.get("init_args", {}).get("view")) not in (None, getattr(family, "view", None)):
        raise InputError(f"The method was trained with the view {view}. Give {family.name} that view.")
    if family.own_spaces is not None and latest.get("spaces") is not None:
        size, bounds = family.action_size, latest["action_bounds"] or [-1, 1]
        if latest["spaces"] != family.own_spaces or not ActionBounds(bounds, size).equal(
            family.own_action_bounds or [-1, 1]
        ):
            raise InputError(f"{family.name} has other spaces or action bounds than the method learned in. Keep those.")
    given = {"class_path": class_path(type(family)), "env": family.settings.get("env")}
    known = {"class_path": trained.get("class_path"), "env": trained.get("init_args", {}).get("env")}
    if own_tasks and trained and given != known:
        raise InputError(f"The method's tasks are those of another family than {family.name}. Give `parameters`.")


def _own_tasks(agent: Agent, family: TaskFamily) -> TaskSource:
    """A method's own, since the family's test tasks could be among those that it has trained on."""
    trained = agent.lineage.latest if isinstance(agent, Method) else None
    if trained is None:
        return _Tasks(*TaskChoice(None, None, None, None, None, shuffle=True, seed=0).resolve(family), task_seed=0)
    tasks = torch.zeros(0, family.task_size) if trained["tasks"] is None else trained["tasks"].cpu()
    if tasks.shape[1] != family.task_size:
        raise InputError(f"The tasks of {family.name} are not of the method's kind. Use the family that it knows.")
    return _Tasks(tasks, trained["split"], agent.lineage.task_seed if isinstance(agent, Method) else 0)


def _opened(data: TaskDataModule, agent: Agent, family: TaskFamily) -> TaskSource:
    if not isinstance(data, TaskDataModule):
        raise InputError(f"data is a {type(data).__name__}. Give a DataModule, such as OfflineDataModule(folder).")
    if not hasattr(data, "spec"):
        data.setup("evaluate")
    if data.tasks is None or data.tasks.shape[1] != family.task_size:
        raise InputError(f"The data's tasks are not known to be those of {family.name}. Give it that family.")
    if data.family is not None and outline(family) != outline(data.family):
        raise InputError(f"{family.name} has other observations or actions than the data's family. Give that one.")
    if isinstance(agent, Method):
        agent.lineage.check_scoring("The method", data)
    return data


def _check_protocol(
    protocol: str, agent: Agent, data: TaskDataModule | None, family: TaskFamily, *, listed: bool
) -> None:
    possible = [name for name in (data.protocols if data else ()) if listed or name in FOR_ANY_TASK]
    # Only a DataModule that has served this very agent holds its buffer.
    if not (data and data.trainer and data.trainer.lightning_module is agent):
        possible = [name for name in possible if name != "buffer"]
    if protocol not in (possible := list(dict.fromkeys([*_WITHOUT_DATA, *possible]))):
        raise InputError(
            f"The protocol {protocol} has no contexts for these tasks. Give data that has, or use {listing(possible)}."
        )
    if data is not None:
        data.check_protocol(protocol, family)


def _chosen(tasks: str | Sequence[int] | Tensor, source: TaskSource, protocol: str) -> Tensor:
    if source.tasks is None or not len(source.tasks):
        raise InputError("The method learned from logs whose tasks are unknown. Give `parameters` to score in.")
    if isinstance(tasks, str):
        require_choice("tasks", tasks, source.split)
        tasks = source.split[tasks]
    given = np.asarray(tasks)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise InputError(f"tasks is {str(tasks)[:100]}. Give the name of a split, or a list of task indices.")
    tasks = given.tolist()
    allowed = source.split["train"] if protocol == "buffer" else [task for own in source.split.values() for task in own]
    if unknown := sorted(set(tasks) - set(allowed)):
        raise InputError(
            f"tasks names {listing(unknown)}, which {protocol} cannot score. Choose among {listing(allowed)}."
        )
    return torch.tensor(tasks, dtype=torch.long)
