"""Tables: a CSV or Parquet file with a row for each step, or a folder of such files."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lit_metarl.core.errors import listing
from lit_metarl.data.datasets.files.episodes import Episode
from lit_metarl.data.datasets.files.folders import EpisodeFile
from lit_metarl.data.datasets.formats.base import Logs
from lit_metarl.data.datasets.options import ActionOptions
from lit_metarl.data.datasets.tables.episodes import Episodes
from lit_metarl.data.datasets.tables.headers import Columns, given_roles, table_files
from lit_metarl.data.datasets.tables.meaning import Stated, interpret
from lit_metarl.data.datasets.tables.rows import Rows
from lit_metarl.data.datasets.tables.schema import Schema

if TYPE_CHECKING:
    from lit_metarl.core.family import TaskFamily


@dataclass(frozen=True)
class TableSettings:
    """`OfflineDataModule` explains each."""

    columns: Columns | None = None
    stated: Stated = field(default_factory=Stated)
    episode_limit: int | None = None


def open_tables(root: Path, settings: TableSettings, family: TaskFamily | None) -> Tables:
    """A command opens its logs twice, to choose its settings and to train. So the latest table is kept."""
    stated = settings.stated
    if family is not None and stated.action_bounds is None and stated.action_choices is None and not stated.schema:
        options = ActionOptions.of_family(family).listed() if family.discrete else None
        stated = Stated(None if options else family.own_action_bounds or [-1, 1], options, by_family=family.name)
    settings = replace(settings, stated=stated)
    stamps = [(path, (own := path.stat()).st_size, own.st_mtime_ns, own.st_ctime_ns) for path in table_files(root)]
    state = hashlib.blake2b(ascii([root.absolute(), stamps, settings]).encode()).hexdigest()
    if state not in _latest:
        _latest.clear()
        _latest[state] = Tables(root, settings, state)
    return _latest[state]


class Tables(Logs):
    """Unlike the other formats, it is read whole when it is opened, since only its rows tell which tasks it has."""

    title, pattern, unit = "table", "CSV or Parquet file", "episodes"
    schema: Schema

    def __init__(self, root: Path, settings: TableSettings, state: str) -> None:
        self._paths, self.state, given = table_files(root), state, given_roles(settings.columns)
        stated = settings.stated
        self._rows = Rows(self._paths, given, in_folder=root.is_dir(), texts=[*stated.labels()], known=stated.headers())
        self.schema = interpret(self._rows, stated)
        self._episodes = episodes = Episodes(self._rows, self.schema, settings.episode_limit)
        self.names, self.horizon, self.returns = episodes.names, episodes.horizon, episodes.returns.tolist()
        self.ends_unseen, self.lacks_last_steps = episodes.ends_unseen, bool(episodes.dropped)
        super().__init__(root)

    def _find(self) -> dict[int, Path]:
        return {task: Path(f"{self.root} (task {name})") for task, name in enumerate(self._episodes.names)}

    def folder(self, task: int) -> Path:
        return self._paths[0].parent

    def files(self, task: int) -> list[EpisodeFile]:
        return [EpisodeFile(0, 0, True, self._paths[0].name)]

    def read(self, task: int, file: EpisodeFile) -> list[Episode]:
        return self._episodes.of_task(task)

    def notes(self) -> list[str]:
        """How each column was read."""
        roles, schema, episodes = self._rows.roles, self.schema, self._episodes
        lines = [f"{roles[role][0]}: the {role}" for role in ("task", "episode", "time") if role in roles]
        lines += [f"{column.header}: an observation, {_kind(column.labels)}" for column in schema.observation]
        for index, column in enumerate(schema.action):
            if schema.action_choices:
                kind = _kind(column.labels or [f"{option:g}" for option in schema.action_choices[index]])
            else:
                kind = "a number from {:g} to {:g}".format(*(bound[index] for bound in schema.action_bounds or ()))
            lines.append(f"{column.header}: an action, {kind}")
        lines.append(f"{roles['reward'][0]}: the reward")
        lines += [f"{header}: a next observation" for header in roles.get("next_observation", ())]
        lines += [f"{roles[role][0]}: whether it is {role}" for role in ("terminated", "truncated") if role in roles]
        lines += [f"{header}: not read" for header in self._rows.unread]
        lines = ["Columns:", *(f"  {line}" for line in lines), f"Tasks: {listing(episodes.names)}"]
        if episodes.dropped:
            lines.append(f"Next observations come from the following row. {episodes.dropped:,} last rows have none.")
        if episodes.paid_at_the_end:
            lines.append("Rewards differ only on last rows, so every episode is taken to have terminated.")
        return lines


def _kind(options: list[Any] | None) -> str:
    return f"a choice among {listing(options, 12)}" if options else "a number"


_latest: dict[str, Tables] = {}
