"""A learning curve after the fact."""

import json
from pathlib import Path
from typing import Any, Literal

from pytorch_lightning import LightningDataModule, Trainer

from lit_metarl.callbacks.base import find
from lit_metarl.callbacks.evaluation import Evaluation
from lit_metarl.callbacks.logs import Logs
from lit_metarl.callbacks.plots import Plots
from lit_metarl.callbacks.run_folder import asked_for
from lit_metarl.core.errors import InputError, require_choice
from lit_metarl.core.storage import runs
from lit_metarl.core.storage.checkpoint import read_checkpoint
from lit_metarl.core.storage.files import write_text
from lit_metarl.evaluation.score_files import claim
from lit_metarl.methods.base import Method
from lit_metarl.report.metrics import read_rows, write_rows


def score_checkpoints(
    trainer: Trainer,
    model: Method,
    datamodule: LightningDataModule,
    run: str | Path,
    stage: Literal["test", "validate"] = "test",
) -> list[dict[str, float]]:
    """Score each of a run's checkpoints, into its `<stage>_curve.csv` and a picture. `<stage>.json` stays as it is.

    Args:
        trainer: With `standard_callbacks`, whose evaluation settings are used. The files go to its
            `default_root_dir`, if it has one.
        model: A method with the run's settings. Each checkpoint's weights are loaded into it.
        datamodule: A DataModule with the run's settings.
        run: The run's folder.
        stage: `test` for the test tasks, or `validate`.

    Returns:
        A row for each update that has a checkpoint, as in `metrics.csv`.
    """
    require_choice("stage", stage, runs.CURVES)
    folder, evaluation = Path(run).expanduser(), find(trainer, Evaluation)
    if evaluation is None:
        raise InputError("This trainer evaluates nothing. Give it `standard_callbacks`.")
    stored = {}
    for path in runs.stored_checkpoints(folder):
        checkpoint = read_checkpoint(path, weights=False)
        stored[checkpoint["global_step"]] = path, checkpoint["callbacks"].get(Logs.__qualname__, {}).get("seconds", 0)

    rows = []
    anything: Any = trainer
    callbacks = anything.callbacks
    anything.callbacks = [own for own in callbacks if not isinstance(own, Plots)]
    evaluation.writes_report = False
    try:
        for step, (path, seconds) in sorted(stored.items()):
            getattr(trainer, stage)(model, datamodule=datamodule, ckpt_path=path, verbose=False)
            assert evaluation.latest is not None
            clocks = {"step": step, "env_steps": anything.datamodule.env_steps, "seconds": seconds}
            rows.append(clocks | evaluation.latest.metrics)
    finally:
        anything.callbacks, evaluation.writes_report = callbacks, True
    if trainer.is_global_zero:
        from lit_metarl.report import figures

        out, circumstances = asked_for(trainer) or folder, evaluation.circumstances(trainer)
        path = out / runs.CURVES[stage]
        evaluation.written = path = path.with_stem(claim(out, path.stem, circumstances["variant"]))
        write_rows(path, list({name: 0 for row in rows for name in row}), rows)
        figures.save(figures.learning_curves(read_rows(path)), out / "plots" / f"{path.stem}.png")
        write_text(path.with_suffix(".json"), json.dumps(circumstances, indent=1) + "\n")
    return rows
