"""The record of a run that every checkpoint carries, and the checks that a checkpoint belongs to a run."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import torch

from lit_metarl.core.agent import Spec
from lit_metarl.core.errors import InputError, listing
from lit_metarl.core.family import WITHOUT_EFFECT
from lit_metarl.core.settings import InConfig, describe, flatten
from lit_metarl.core.spaces import Image, check_images
from lit_metarl.core.storage.checkpoint import FORMAT_VERSION, RECORD, library_versions
from lit_metarl.core.storage.runs import run_of
from lit_metarl.core.storage.trust import signature
from lit_metarl.core.tasks import task_identities

#: How the keys begin that decide what is learned.
LEARNING = ("model.", "data.", "trainer.precision")
_UNITS = ("observation_shift", "reward_scale", "reward_shift", "change_scale")
_CALLBACKS = "trainer.callbacks"
_OUTLINE = {"sizes": "observation and action sizes", "action_choices": "the choices", "view": "the grid's view"}


@dataclass
class Lineage:
    """What a method's weights have been through."""

    #: The `split`, `tasks` and `spaces` of their latest training, and in a checkpoint's record all else about it.
    latest: dict[str, Any] | None = None
    #: The identities of all tasks that they have ever been trained on.
    seen: set[str] = field(default_factory=set)
    #: In words, whatever makes them other than those of an unbroken run of their config.
    changes: list[str] = field(default_factory=list)
    #: Seeds the evaluations of their latest training.
    task_seed: int = 0
    #: The settings of those evaluations.
    evaluation: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, record: dict[str, Any]) -> Self:
        seen = set(record["seen"])
        if record["tasks"] is not None:  # Before format 4, a checkpoint holds only its latest tasks.
            seen.update(task_identities(record["tasks"].cpu()[record["split"]["train"]]).values())
        task_seed = record["config"]["data"].get("init_args", {}).get("task_seed", 0)
        return cls(record, seen, list(record["changes"]), task_seed, record["config"].get("evaluation", {}))

    def begin_fit(self, data: Any, earlier_updates: int) -> None:
        """A checkpoint, if there is one, replaces all this later."""
        self.changes = [f"began with weights that had had {earlier_updates} updates"] * bool(earlier_updates)
        self.latest = {"split": data.split, "tasks": data.tasks, "family": describe(data.family)} | _spaces_of(data)
        self.latest["schema"] = data.schema and data.schema.to_record()
        self.task_seed = data.task_seed

    def train_on(self, data: Any, callbacks: list[Any]) -> None:
        sections = {callback.section: callback for callback in callbacks if isinstance(callback, InConfig)}
        self.evaluation = sections["evaluation"].config() if "evaluation" in sections else {}
        self._check_unseen("The model", data)
        self.seen |= {mark for task in data.split["train"] for mark in data.marks_of(task)}

    def check_scoring(self, owner: object, data: Any) -> None:
        if self.latest is not None:
            check_same_split(owner, self.latest, data)
            _check_same_environment(owner, self.latest, data)
            if data.schema and self.latest.get("schema") not in (None, data.schema.to_record()):
                raise InputError(
                    f"{owner}: was trained on a table with other columns, labels or action bounds. "
                    "Restore that, or give this one to `lit-metarl score`."
                )
        self._check_unseen(owner, data)

    def _check_unseen(self, owner: object, data: Any) -> None:
        held_out = [] if data.split["test"] == data.split["train"] else data.split["test"]
        if known := [data.names[task] if data.names else task for task in held_out if data.marks_of(task) & self.seen]:
            raise InputError(
                f"{owner}: has been trained on the same tasks as the test tasks {listing(known)}. "
                "Hold out others, or start from new weights."
            )


def _spaces_of(data: Any) -> dict[str, Any]:
    family = data.family
    bounds = describe((family and family.own_action_bounds) or data.action_bounds)
    return {"spaces": family and family.own_spaces, "action_bounds": bounds}


def _check_same_environment(owner: object, trained_on: dict[str, Any], data: Any) -> None:
    """The same weights mean other actions within other bounds."""
    if data.family is None or data.family.own_spaces is None:
        return
    for name, present in _spaces_of(data).items():
        stored = trained_on.get(name, present)
        if stored != present and not (name == "spaces" and stored is None):
            raise InputError(
                f"{owner}: was trained with the {name.replace('_', ' ')} {stored}, and {data.family.name} now has "
                f"{present}. Restore its observation and action spaces, or train anew."
            )


def run_config(trainer: Any) -> dict[str, Any]:
    """The config that rebuilds this run."""
    config = {
        "seed_everything": trainer.lightning_module.seed,
        "model": describe(trainer.lightning_module),
        "data": describe(trainer.datamodule),
        "trainer": {
            "max_steps": trainer.max_steps,
            "log_every_n_steps": trainer.log_every_n_steps,
            "precision": trainer.precision,
        },
    }
    for callback in trainer.callbacks:
        if isinstance(callback, InConfig):
            config[callback.section] = config.get(callback.section, {}) | callback.config()
    return config


def record_run(trainer: Any) -> dict[str, Any]:
    method, data, config = trainer.lightning_module, trainer.datamodule, run_config(trainer)
    return {
        "format_version": FORMAT_VERSION,
        "config": config,
        "signature": signature(config),
        "spec": describe(asdict(method.spec)),
        "policy_updates": method.policy_updates,
        "seen": sorted(method.lineage.seen),
        "changes": method.lineage.changes,
        "privileges": list(method.needs.privileges),
        "split": data.split,
        "tasks": data.tasks,
        "family": describe(data.family),
        **_spaces_of(data),
        "action_options": data.action_options,
        "logged_observations": data.logged_observations,
        "schema": data.schema and data.schema.to_record(),
        "fingerprint": data.fingerprint,
        "versions": library_versions(),
    }


def stored_spec(record: dict[str, Any]) -> Spec:
    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    spec = Spec(**{name: frozen(value) for name, value in record["spec"].items()})
    images = tuple(Image(*image) for image in spec.images)
    check_images("The checkpoint", images, spec.observation_size)
    return replace(spec, images=images)


def check_same_spaces(owner: object, trained: Spec, given: Spec) -> None:
    for name, label in _OUTLINE.items():
        if getattr(trained, name) != getattr(given, name):
            raise InputError(
                f"{owner}: does not fit the data. It has {label} {getattr(trained, name)}, and the data "
                f"{getattr(given, name)}. Use data from the environment that it was trained in."
            )
    if trained.images != given.images:
        raise InputError(
            f"{owner}: does not fit the data. It has the images {list(trained.images)}, and the data "
            f"{list(given.images)}. Use the same observations, and keep a GymnasiumFamily's detect_images as it was."
        )


def has_other_units(checkpoint: dict[str, Any], spec: Spec, data: Any) -> bool:
    """Whether its weights standardise other things than a model that fits it otherwise, with the choice left to us."""
    if RECORD not in checkpoint or data.settings.get("standardise") is not None:
        return False
    stored = stored_spec(checkpoint[RECORD])
    alike = all(getattr(stored, name) == getattr(spec, name) for name in (*_OUTLINE, "images"))
    return alike and any((getattr(stored, name) is None) != (getattr(spec, name) is None) for name in _UNITS)


def check_same_model(path: object, checkpoint: dict[str, Any], method: Any) -> None:
    """Refuse a checkpoint of another method, or of other shapes."""
    if RECORD not in checkpoint:
        raise InputError(f"{path}: not a lit_metarl checkpoint. Give one that `fit` wrote.")
    check_same_spaces(path, stored_spec(checkpoint[RECORD]), method.spec)

    def outline(config: dict[str, Any], weights: dict[str, torch.Tensor]) -> dict[str, Any]:
        classes = {key: value for key, value in flatten(config, "model.").items() if key.endswith("class_path")}
        return classes | {f"the shape of {name}": tuple(tensor.shape) for name, tensor in weights.items()}

    stored = outline(checkpoint[RECORD]["config"]["model"], checkpoint["state_dict"])
    present = outline(describe(method), method.state_dict())
    for key in stored | present:
        if stored.get(key) != present.get(key):
            raise InputError(
                f"{path}: does not fit the model. In it {key} is {stored.get(key, 'absent')}, and here "
                f"{present.get(key, 'absent')}. Keep the checkpoint's model settings, or start a new run."
            )


def check_same_split(owner: object, trained_on: dict[str, Any], data: Any) -> None:
    """Refuse other tasks than `trained_on` has as its `split` and `tasks`, as test tasks could have been seen."""
    if data.split != trained_on["split"]:
        raise InputError(
            f"{owner}: does not fit the data, as its task split is another. Keep its train_tasks, val_tasks, "
            "test_tasks, shuffle_tasks, task_seed and number of tasks, or start a new run."
        )
    tasks = trained_on["tasks"]
    if not (tasks is None or data.tasks is None or _equal(tasks.cpu(), data.tasks)):
        raise InputError(
            f"{owner}: does not fit the data, as its folders stood for other tasks. "
            "Use a dataset of the same task list, or start a new run."
        )


def check_same_training(trainer: Any, record: dict[str, Any], seed: int | None) -> None:
    """Refuse to resume with another seed or dataset."""
    path, data = trainer.ckpt_path, trainer.datamodule
    if seed not in (None, record["config"]["seed_everything"]):
        raise InputError(
            f"{path}: was trained with seed_everything {record['config']['seed_everything']}, not {seed}. "
            "Keep the seed, or start a new run in another folder."
        )
    if data.fingerprint != record["fingerprint"]:
        raise InputError(f"{path}: does not fit the data, as {data.changed()}, or start a new run in another folder.")


def differences(stored: dict[str, Any], present: dict[str, Any], *prefixes: str) -> dict[str, tuple[Any, Any]]:
    """Of two configs, the keys that begin so and whose values differ. Data may move, since its content is checked."""
    before, now = ({_CALLBACKS: None} | flatten(config) for config in (stored, present))
    keys = [key for key in now if key.startswith(prefixes) and not key.endswith("_dir")]
    # A setting that a later release added counts only if it replaces something, as a class does a family's name.
    known = [key for key in keys if key in before or key.endswith("class_path")]
    return {key: (before.get(key), now[key]) for key in known if before.get(key) != now[key]}


def changed_settings(trainer: Any, record: dict[str, Any], *prefixes: str) -> dict[str, tuple[Any, Any]]:
    """The `differences` from a checkpoint's config, less those without any effect."""
    changed = differences(record["config"], run_config(trainer), *prefixes)
    for key in ("data.allow_mismatch", *(f"data.family.{name}" for name in WITHOUT_EFFECT)):
        changed.pop(key, None)
    if changed.get("data.standardise", [0])[-1] is None:  # The checkpoint's choice then stands.
        del changed["data.standardise"]
    if {*changed.get("model.sparse_context", ())} == {None, record["spec"].get("sparse", False)}:
        del changed["model.sparse_context"]
    return changed


def check_same_settings(trainer: Any, record: dict[str, Any], updates: int) -> None:
    """A command that differs from the one that started a folder's run most likely means a new run."""
    too_late = (_CALLBACKS, "checkpoints.monitor", "checkpoints.mode") if updates >= trainer.max_steps else ()
    changed = changed_settings(trainer, record, *LEARNING, *too_late)
    if updates > trainer.max_steps:
        changed["number of updates"] = updates, trainer.max_steps
    for key, (stored, value) in changed.items():
        raise InputError(
            f"{run_of(trainer.ckpt_path)}: holds another run, whose {key} is {stored} and not {value}. "
            f"Use another folder, or give ckpt_path {trainer.ckpt_path} to continue that run with the change."
        )


def changes_since(trainer: Any, record: dict[str, Any], updates: int) -> list[str]:
    """What a run that resumes after so many updates does otherwise than before."""
    changed = changed_settings(trainer, record, *LEARNING, _CALLBACKS)
    changed |= differences(record["versions"], library_versions(), "")
    return [f"{key} was {stored} until update {updates}" for key, (stored, _) in changed.items() if updates]


def _equal(first: torch.Tensor, second: torch.Tensor) -> bool:
    return first.shape == second.shape and torch.allclose(first, second, atol=1e-5)
