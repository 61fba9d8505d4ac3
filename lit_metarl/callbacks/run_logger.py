"""The Lightning logger behind a run's `metrics.csv` and `tensorboard/`."""

import csv
import io
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import Logger
from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard import SummaryWriter

from lit_metarl.callbacks.media import pixels
from lit_metarl.core.storage.runs import METRICS
from lit_metarl.report.metrics import read_rows, write_rows


class RunLogger(Logger):
    """One CSV row per logged update. Unlike Lightning's loggers, it forgets what a kill left ahead.

    Args:
        first_step: Rows from this update on are dropped, as they are about to be logged again.
        stamp: Gives the columns that every row has, its `step` among them.
    """

    name = "lit_metarl"
    version = ""

    def __init__(self, folder: Path, first_step: int, stamp: Callable[[], Mapping[str, float]]) -> None:
        super().__init__()
        self._path, self._stamp = folder / METRICS, stamp
        self._columns = list(stamp())
        self._pending: dict[str, Any] = {}
        self._last: dict[str, Any] = {}
        self._rewrite([row for row in self._written() if int(row["step"]) < first_step])
        self._board: Any = SummaryWriter(folder / "tensorboard", purge_step=first_step)

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        """All goes to the current update. Lightning would number what `self.log` was given one too low."""
        stamp, metrics = self._stamp(), {name: value for name, value in metrics.items() if name != "epoch"}
        if self._pending.get("step", stamp["step"]) != stamp["step"]:
            self.write_row()
        self._pending |= {**metrics, **stamp}
        # As one event. With `add_scalar` for each, a row would take as long as several small updates.
        summary = Summary(value=[Summary.Value(tag=name, simple_value=float(value)) for name, value in metrics.items()])
        self._board.file_writer.add_summary(summary, stamp["step"])

    def log_image(self, key: str, images: list[str], step: int) -> None:
        for image in images:
            self._board.add_image(key, pixels(image), step, dataformats="HWC")

    def write_row(self) -> None:
        """An update's values may come in parts, so its row is written again as it grows."""
        row, self._pending = self._pending, {}
        if not row:
            return
        grows = str(self._last.get("step")) == str(row["step"])
        row = self._last | row if grows else row
        if row.keys() - set(self._columns):
            self._rewrite([*self._written()[: -1 if grows else None], row])
            return
        with self._path.open("r+b") as file:
            file.seek(-len(self._line(self._last)) * grows, os.SEEK_END)
            file.write(self._line(row))
            file.truncate()
        self._last = row

    def _line(self, row: Mapping[str, Any]) -> bytes:
        csv.DictWriter(text := io.StringIO(), self._columns, lineterminator="\n").writerow(row)
        return text.getvalue().encode()

    def _written(self) -> list[dict[str, str]]:
        return read_rows(self._path) if self._path.exists() else []

    def _rewrite(self, rows: list[dict[str, Any]]) -> None:
        self._columns = list(dict.fromkeys([*self._columns, *(name for row in rows for name in row)]))
        write_rows(self._path, self._columns, rows)
        self._last = rows[-1] if rows else {}

    def save(self) -> None:
        self.write_row()
        self._board.flush()

    def finalize(self, status: str) -> None:
        self.write_row()
        self._board.close()

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """The run's `config.yaml` has them."""
