"""Trains the behaviour policy of `collect`. It is an ordinary run of SAC, so it resumes as any other does."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytorch_lightning import Trainer, seed_everything

from lit_metarl.callbacks import Checkpoints, Evaluation, Latents, Plots, resume_point, standard_callbacks
from lit_metarl.core.errors import InputError, listing, require_range
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.process.devices import usable_accelerator
from lit_metarl.core.settings import Part, class_path, rebuild
from lit_metarl.core.storage.checkpoint import read_checkpoint
from lit_metarl.core.storage.runs import CHECKPOINTS
from lit_metarl.data.off_policy import OffPolicyDataModule
from lit_metarl.learners.sac import SoftActorCritic
from lit_metarl.methods.off_policy.sac import SAC


def train_behaviour(
    family: TaskFamily,
    run: Path,
    *,
    task_list: str,
    task_count: int,
    per_task: bool,
    updates: int,
    stages: int,
    learner: Mapping[str, Any],
    replay: Mapping[str, Any],
    seed: int,
    accelerator: str,
) -> list[Path]:
    """Start, continue or find the run, and return the checkpoint of each stage. Every task is trained on."""
    require_range(1, updates=updates, stages=stages)
    require_range(0, 2**32 - 1, seed=seed)
    if updates % stages:
        raise InputError(f"updates is {updates}, which {stages} stages cannot share equally. Make it a multiple.")
    tasks = {"family": family, "task_list": task_list, "task_count": task_count}
    tasks |= {"train_tasks": None, "val_tasks": 0, "test_tasks": "train"}
    if fixed := replay.keys() & tasks.keys():
        raise InputError(f"replay sets {listing(sorted(fixed))}, but the tasks are the dataset's. Leave that out.")
    method = SAC(learner=_part(SoftActorCritic, {"decay_updates": updates, **learner}), per_task=per_task)
    data = _part(OffPolicyDataModule, {**replay, **tasks})

    interval = updates // stages
    checkpoints = {step: run / CHECKPOINTS / f"step-{step}.ckpt" for step in range(interval, updates + 1, interval)}
    last = resume_point(run)
    done = read_checkpoint(Path(last))["global_step"] if last else 0
    if missing := [path.name for step, path in checkpoints.items() if step <= done and not path.exists()]:
        raise InputError(f"{run}: was trained with other stages, and lacks {listing(missing)}. Keep them, or move it.")
    callbacks = standard_callbacks(
        evaluation=Evaluation(interval=interval, splits=["train"], repeats=1),
        checkpoints=Checkpoints(interval=interval),
        latents=Latents(interval=None),
        plots=Plots(interval=updates),
    )
    trainer = Trainer(
        max_steps=updates,
        default_root_dir=run,
        callbacks=callbacks,
        accelerator=usable_accelerator(accelerator),
        devices=1,
        logger=False,
        log_every_n_steps=max(1, updates // 500),
        enable_model_summary=False,
    )
    seed_everything(seed, verbose=False)
    trainer.fit(method, datamodule=data, ckpt_path=last)
    return list(checkpoints.values())


def _part(kind: type[Part], settings: Mapping[str, Any]) -> Part:
    return rebuild({"class_path": class_path(kind), "init_args": settings}, kind)
