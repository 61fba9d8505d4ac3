"""General settings for a problem: looks at a family or at logs, and applies the rules."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pytorch_lightning import LightningDataModule

from lit_metarl.core import registry
from lit_metarl.core.configs import General
from lit_metarl.core.errors import require_choice
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.rules import TASKS_WANTED, Problem
from lit_metarl.core.settings import rebuild
from lit_metarl.core.spaces import pixel_count
from lit_metarl.data.base import TaskDataModule
from lit_metarl.data.datasets.sequences import longest_history
from lit_metarl.data.offline import OfflineDataModule
from lit_metarl.envs.registry import make_family
from lit_metarl.methods.base import Method


class Chosen(NamedTuple):
    """What a `Trainer` needs for a run with general settings."""

    model: Method
    data: LightningDataModule
    max_steps: int


def problem_of(data: Mapping[str, Any]) -> Problem:
    """From a DataModule's `class_path` and `init_args`. It is the stand-in if those name no family or logs."""
    settings = data.get("init_args", {})
    if settings.get("data_dir") is not None:
        logs = rebuild(data, OfflineDataModule)
        logs.setup()
        logs.teardown()
        spec, count = logs.spec, len({task for tasks in logs.split.values() for task in tasks})
        size = spec.observation_size - pixel_count(spec.images)
        spaces = spec.horizon, size, spec.action_size, spec.discrete, bool(spec.images)
        return Problem(*spaces, count, _has_one_episode(logs.family), longest_history(logs.dataset))
    if settings.get("family") is None:
        return Problem()
    family = make_family(settings["family"])
    count = len(family.task_list(settings.get("task_list"), TASKS_WANTED))
    size, fixed = family.observation_size - pixel_count(family.images), None if count == TASKS_WANTED else count
    spaces = family.horizon, size, family.action_size, family.discrete, bool(family.images)
    return Problem(*spaces, fixed, _has_one_episode(family))


def _has_one_episode(family: TaskFamily | None) -> bool:
    return family is not None and family.scoring is not None and not family.scoring.adapting


def general_settings(method: str, *, max_steps: int | None = None, **data: Any) -> Chosen:
    """A method and its DataModule, as `fit --config <method>` would build them.

    Args:
        method: Its name, such as rl2.
        max_steps: Replaces the run length that the rules would choose.
        **data: Arguments of its DataModule: at least a `family`, or for logs a `data_dir`.
    """
    require_choice("method", method, registry.methods())
    general = General(registry.methods()[method], {})

    def with_data(config: Mapping[str, Any]) -> dict[str, Any]:
        return config["data"] | {"init_args": config["data"].get("init_args", {}) | data}

    given = {f"data.{key}": value for key, value in data.items()} | {"trainer.max_steps": max_steps}
    config, _ = general.for_problem(problem_of(with_data(general)), given)
    model, module = rebuild(config["model"], Method), rebuild(with_data(config), TaskDataModule)  # type: ignore[type-abstract]
    return Chosen(model, module, max_steps or config["trainer"]["max_steps"])


def unseen_split(data: Mapping[str, Any], seen: set[str]) -> dict[str, Any]:
    """`val_tasks` and `test_tasks` in which every task that is among the `seen` gives way to one that is not."""
    module = rebuild(data, TaskDataModule)  # type: ignore[type-abstract]
    module.setup("fit")
    module.teardown()
    split, names = module.split, module.names
    known = {task for tasks in split.values() for task in tasks if module.marks_of(task) & seen}
    if split["test"] == split["train"] or not known & {*split["val"], *split["test"]}:
        return {}
    spare, chosen = [task for task in split["train"] if task not in known], {}
    for name in ("test", "val"):
        own = [task for task in split[name] if task not in known]
        taken = spare[:: -(len(spare) // (len(split[name]) - len(own) + 1) or 1)][: len(split[name]) - len(own)]
        spare = [task for task in spare if task not in taken]
        chosen[f"{name}_tasks"] = [names[task] if names else task for task in sorted(own + taken)]
    return chosen if chosen["test_tasks"] else {}
