"""The record of a run that every checkpoint carries, and the checks that a checkpoint belongs to a run."""

from dataclasses import asdict
from typing import Any

import torch

from lit_metarl.agent import Spec
from lit_metarl.runtime.checkpoint import FORMAT_VERSION, RECORD, library_versions
from lit_metarl.runtime.errors import InputError
from lit_metarl.runtime.runs import run_of
from lit_metarl.runtime.settings import InConfig, describe, flatten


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
    data = trainer.datamodule
    return {
        "format_version": FORMAT_VERSION,
        "config": run_config(trainer),
        "spec": describe(asdict(trainer.lightning_module.spec)),
        "split": data.split,
        "tasks": data.tasks,
        "family": describe(data.family),
        "action_bounds": describe((data.family and data.family.own_action_bounds) or data.action_bounds),
        "fingerprint": data.fingerprint,
        "versions": library_versions(),
    }


def stored_spec(record: dict[str, Any]) -> Spec:
    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    return Spec(**{name: frozen(value) for name, value in record["spec"].items()})


def check_same_spaces(owner: object, trained: Spec, given: Spec) -> None:
    for name, label in (("sizes", "observation and action sizes"), ("view", "the grid's view")):
        if getattr(trained, name) != getattr(given, name):
            raise InputError(
                f"{owner}: does not fit the data. It has {label} {getattr(trained, name)}, and the data "
                f"{getattr(given, name)}. Use data from the environment that it was trained in."
            )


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


def check_same_settings(trainer: Any, record: dict[str, Any]) -> None:
    """A command that differs from the one that started a folder's run most likely means a new run."""
    stored = flatten(record["config"])
    for key, value in flatten(run_config(trainer)).items():
        # The data may move, since its content is checked instead.
        shapes_the_run = key.startswith(("model.", "data.", "trainer.precision")) and not key.endswith("_dir")
        if shapes_the_run and stored.get(key, value) != value:
            raise InputError(
                f"{run_of(trainer.ckpt_path)}: holds another run, whose {key} is {stored[key]} and not {value}. "
                f"Use another folder, or give ckpt_path {trainer.ckpt_path} to continue that run with the change."
            )


def _equal(first: torch.Tensor, second: torch.Tensor) -> bool:
    return first.shape == second.shape and torch.allclose(first, second, atol=1e-5)
