"""Shows a checkpoint adapting to a task."""

from collections.abc import Sequence
from pathlib import Path

import torch

from lit_metarl.callbacks.evaluation import Evaluation
from lit_metarl.callbacks.videos import Recording, choose_task
from lit_metarl.core.errors import InputError, listing, require_choice, require_range
from lit_metarl.core.settings import rebuild
from lit_metarl.core.storage.checkpoint import RECORD, chosen_checkpoint, read_checkpoint
from lit_metarl.core.storage.trust import trusted_config
from lit_metarl.data.base import TaskDataModule
from lit_metarl.evaluation.protocols import FOR_ANY_TASK, PROTOCOLS, ProtocolName
from lit_metarl.methods.base import Method
from lit_metarl.report.video import check_format, check_window, show_video, write_video


def play(
    ckpt_path: str | Path,
    out: str | Path | None = None,
    *,
    task: int | None = None,
    parameters: Sequence[float] | None = None,
    protocol: ProtocolName | None = None,
    episodes: int | None = None,
    data_dir: str | Path | None = None,
    overwrite: bool = False,
    trust_checkpoint: bool = False,
) -> None:
    """Film one trial, with the run's evaluation settings.

    Args:
        ckpt_path: A checkpoint, or a run's folder for its best one.
        out: An .mp4 or .gif file. By default it plays in a window.
        task: A task's index. By default the middle test task.
        parameters: In place of that, any task's parameters.
        protocol: Where the context comes from. By default the first that the run evaluates and the task has.
        episodes: How many. By default as many as the run evaluates.
        data_dir: Where an offline run's dataset lies, if it has moved.
        overwrite: Replace a file that is already there.
        trust_checkpoint: Import the classes that someone else's checkpoint names.
    """
    out = None if out is None else Path(out).expanduser()
    check_window() if out is None else check_format(out)
    if out is not None and out.exists() and not overwrite:
        raise InputError(f"{out}: is already there. Choose another name, or set overwrite.")
    require_range(1, episodes=episodes)
    if task is not None and parameters is not None:
        raise InputError("Both task and parameters are given. Keep one.")
    method, data, evaluation = _restore(chosen_checkpoint(ckpt_path), data_dir, episodes, trust_checkpoint)

    possible = [name for name in data.protocols if name != "buffer" and (parameters is None or name in FOR_ANY_TASK)]
    protocol = protocol or next((name for name in evaluation.protocols if name in possible), "online")
    require_choice("protocol", protocol, PROTOCOLS)
    if protocol not in possible:
        raise InputError(f"The protocol {protocol} has no contexts for this task. Use {listing(possible)}.")
    index = choose_task(data, task, ["test", "val", "train"])
    trials = evaluation.trials_of(method, data, torch.tensor([index]), evaluation.repeats)
    data.check_protocol(protocol, trials.family)
    if parameters is not None:
        trials = trials.in_tasks(trials.family.as_tasks([parameters]))

    recording = Recording(trials, protocol)
    if out is None:
        show_video(recording.frames(), recording.rate)
    else:
        write_video(out, recording.frames(), recording.rate)


def _restore(
    path: Path, data_dir: str | Path | None, episodes: int | None, trust: bool
) -> tuple[Method, TaskDataModule, Evaluation]:
    checkpoint = read_checkpoint(path)
    config = trusted_config(path, checkpoint[RECORD], ["model", "data", "evaluation"], trust=trust)
    method = Method.from_checkpoint(path, checkpoint, trust)
    if data_dir is not None:
        config["data"]["init_args"]["data_dir"] = str(data_dir)
    data = rebuild(config["data"], TaskDataModule)  # type: ignore[type-abstract]
    data.setup("play")
    method.lineage.check_scoring(path, data)
    method.ensure_built(data.spec)

    settings = config.get("evaluation", {})
    if episodes is not None:
        settings |= {"episodes": episodes, "prior_episodes": min(settings.get("prior_episodes", 0), episodes)}
    evaluation = Evaluation(**settings)
    if (evaluation.family or data.family) is None:
        raise InputError(f"{path}: its run has no simulator to act in. Give one that was trained with a family.")
    evaluation.adapt(method, data)
    return method, data, evaluation
