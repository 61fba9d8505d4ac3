"""Which runs are pooled, what the pools are called, and what a reader must be warned of."""

import json
import re
import string
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, TypeVar

from lit_metarl.core.errors import listing
from lit_metarl.core.registry import own_families
from lit_metarl.report.runs import Run

Item = TypeVar("Item")
ABSENT = "(not set)"
#: Settings that change neither what is learned nor how it is scored. A dataset counts by its content.
_BOOKKEEPING = (
    *("plots.", "latents.", "videos.", "graphs.", "checkpoints.seconds", "checkpoints.interval"),
    *("data.data_dir", "data.cache_dir", "evaluation.interval", "evaluation.splits", "evaluation.protocols"),
    *("evaluation.save_trajectories", "evaluation.probe", "evaluation.context_sizes", "evaluation.out_of"),
)
_TRAINING = ("trainer.max_steps", "trainer.precision", "trainer.callbacks")
#: What runs must share for their scores to be comparable, and the reason.
_CONDITIONS = {
    "task split": "they are not scored in the same tasks",
    "dataset": "they learn from different logs, or read them differently",
    "code": "other versions of lit_metarl or its libraries made them",
    "family settings": "their environments are not the same",
    "trials": "their scores follow different amounts of experience, or other starts",
}
_BLIND = ("TaskBlind", "OfflineBlind")
_ORACLES = ("TaskOracle", "OfflineOracle")


@dataclass(eq=False)
class Group:
    """Runs that differ only by their seed."""

    runs: list[Run]
    #: Its settings and conditions, as text.
    traits: dict[str, str]
    label: str = ""
    #: The versions that made it.
    code: str = ""

    @property
    def method(self) -> str:
        return self.runs[0].method

    def shares_tasks_with(self, other: "Group") -> bool:
        return all(self.traits.get(key) == other.traits.get(key) for key in ("task split", "family settings"))

    @property
    def is_blind(self) -> bool:
        return self.method in _BLIND

    @property
    def is_oracle(self) -> bool:
        return self.method in _ORACLES


@dataclass
class Section:
    """The groups of one family."""

    name: str
    groups: list[Group]
    flags: list[str] = field(default_factory=list)


def _by(items: Iterable[Item], key: Callable[[Item], Hashable]) -> dict[Any, list[Item]]:
    found = defaultdict(list)
    for item in items:
        found[key(item)].append(item)
    return found


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _family_name(run: Run) -> str | None:
    settings, family = run.settings, run.record.get("family")
    if isinstance(family, dict):  # The config may have left it to the dataset's manifest.
        if games := [family["init_args"][key] for key in ("benchmark", "game", "room") if key in family["init_args"]]:
            return f"{family['class_path'].rpartition('.')[2]} {games[0]}"
        settings = {"data.family.class_path": family["class_path"], "data.family.env": family["init_args"].get("env")}
    kind = str(settings.get("data.family.class_path") or "").rpartition(".")[2]
    known = {name: entry.family for name, entry in own_families().items() if "general" not in (entry.has or ())}
    names = {own.get("env") or own["class_path"].rpartition(".")[2]: name for name, own in known.items()}
    name = settings.get("data.family") or settings.get("data.family.env") or kind
    return str(names.get(name, name)) or None


def _traits(run: Run) -> dict[str, str]:
    # A test may have been given other settings, another family or other logs than the run has.
    settings, later = run.settings | run.scored_with.get("evaluation", {}), run.scored_with
    traits = {
        key: _text(value).removeprefix("lit_metarl.") if key.endswith("class_path") else _text(value)
        for key, value in settings.items()
        if (not key.startswith((*_BOOKKEEPING, "trainer.")) or key in _TRAINING) and value is not None
    }
    traits["code"] = ", then ".join(dict.fromkeys([run.versions, later.get("versions", run.versions)]))
    if run.changes:
        traits["changed"] = "; ".join(run.changes)
    if run.record:
        traits["task split"] = _text([run.record["split"], run.record["tasks"]])
        if isinstance(family := later.get("family", run.record["family"]), dict):
            # What a grid shows of its cell does not change what can be earned.
            own = {key: value for key, value in family["init_args"].items() if key != "view"}
            traits["family settings"] = _text([family["class_path"], own])
        if "data.data_dir" in run.settings:
            prints = [run.record["fingerprint"], later.get("fingerprint", run.record["fingerprint"])]
            traits["dataset"] = _text([str(each).partition(" ")[0] for each in prints])
    return traits


def _add_choices(traits: dict[Run, dict[str, str]]) -> None:
    """Runs whose weights were chosen by different rules are no samples of one thing. One without a rule joins any."""

    def monitor(run: Run) -> Any:
        return run.record.get("monitor")

    def tested_at(run: Run) -> Any:
        return run.tested and run.tested["chosen_by"]

    for trait, choice in (("best by", monitor), ("tested at", tested_at)):
        for fellows in _by(traits, lambda run: frozenset(traits[run].items())).values():
            if len(known := Counter(filter(None, map(choice, fellows)))) > 1:
                for run in fellows:
                    traits[run][trait] = str(choice(run) or known.most_common(1)[0][0])


def _add_trials(traits: dict[Run, dict[str, str]]) -> None:
    """The episodes may be left to the method, so they are counted. A run without scores takes its fellows' count."""
    for fellows in _by(traits, lambda run: frozenset(traits[run].items())).values():
        own, keys = traits[fellows[0]], ("evaluation.", "data.task_seed")
        settings = {key: value for key, value in own.items() if key.startswith(keys) and key != "evaluation.episodes"}
        names = (name for run in fellows for name in (run.tested or {}).get("metrics") or run.metrics())
        counts = [int(last) for name in names if (last := name.rpartition("/episode_")[2]).isdecimal()]
        for run in fellows if counts else ():
            traits[run]["trials"] = _text([settings, max(counts)])


def _naturally(group: Group) -> list[Any]:
    """Orders labels with their numbers by value."""
    parts = re.split(r"((?<![\w.])-?\d+(?:\.\d+)?(?:e-?\d+)?)", group.label)
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]


def sections(runs: Sequence[Run]) -> list[Section]:
    # A run that has lost its checkpoints may know its family only through another with the same dataset.
    by_dataset = {run.settings.get("data.data_dir"): name for run in runs if (name := _family_name(run))}

    def title(run: Run) -> str:
        dataset = run.settings.get("data.data_dir")
        return _family_name(run) or by_dataset.get(dataset) or f"logs in {PurePath(str(dataset)).name}"

    found = []
    for name, own in _by(runs, title).items():
        traits = {run: _traits(run) for run in own}
        _add_choices(traits)
        _add_trials(traits)
        pools = _by(own, lambda run: frozenset(traits[run].items()))  # noqa: B023
        section = Section(name, [Group(pool, traits[pool[0]], code=traits[pool[0]]["code"]) for pool in pools.values()])
        _letter_conditions(section.groups)
        _label(section.groups)
        section.groups.sort(key=_naturally)
        _flag_conditions(section)
        for group in section.groups:
            _drop_repeated_seeds(section, group)
        found.append(section)
    return found


def _letter_conditions(groups: Sequence[Group]) -> None:
    """A split or a fingerprint is too long to show, so each gets a letter."""
    for condition in _CONDITIONS:
        letters: dict[str, str] = {}
        for traits in (group.traits for group in groups if condition in group.traits):
            more, place = divmod(len(letters), len(string.ascii_uppercase))
            traits[condition] = letters.setdefault(traits[condition], f"{string.ascii_uppercase[place]}{more or ''}")


def differing(groups: Sequence[Group]) -> list[str]:
    """The traits in which any two groups differ. Those of one method only count among its own groups."""
    keys = dict.fromkeys(key for group in groups for key in group.traits)
    kinds = _by(groups, lambda group: group.method).values()
    return [
        key
        for key in keys
        if len({group.traits[key] for group in groups if key in group.traits}) > 1
        or any(len({group.traits.get(key) for group in kind}) > 1 for kind in kinds)
    ]


def _label(groups: Sequence[Group]) -> None:
    """The method, and as few settings as tell its groups apart. Where there are only three, all are named."""
    for method, kind in _by(groups, lambda group: group.method).items():
        keys = differing(kind)
        # A condition is only named if no setting explains it.
        named = [key for key in keys if key not in _CONDITIONS]
        named = _telling(kind, keys, named if len(named) <= 3 else [])
        ends = Counter(_short(key) for key in keys)
        for group in kind:
            # The other oracles say so in their names.
            name = method + " (oracle)" * (method == "SAC" and len(group.runs[0].record.get("tasks") or ()) > 1)
            settings = [
                f"{_short(key) if ends[_short(key)] == 1 else key}{' ' if key in _CONDITIONS else '='}"
                f"{group.traits.get(key, ABSENT)}"
                for key in named
            ]
            group.label = ", ".join([name, *settings])


def _short(key: str) -> str:
    return key.removesuffix(".class_path").rpartition(".")[2]


def _telling(groups: Sequence[Group], keys: Sequence[str], chosen: list[str]) -> list[str]:
    def distinct(*more: str) -> int:
        return len({tuple(group.traits.get(key) for key in (*chosen, *more)) for group in groups})

    while distinct() < len(groups):
        chosen = [*chosen, max(keys, key=distinct)]
    return chosen


def _flag_conditions(section: Section) -> None:
    for condition, reason in _CONDITIONS.items():
        sides = _by((group for group in section.groups if condition in group.traits), lambda g: g.traits[condition])  # noqa: B023
        if len(sides) > 1:
            named = [
                f"{letter}{f' ({side[0].code})' * (condition == 'code')}: "
                + listing(f"“{group.label}”" for group in side)
                for letter, side in sides.items()
            ]
            section.flags.append(
                f"Runs differ in their {condition}, so {reason}. They are not pooled. {'. '.join(named)}."
            )
    if unknown := [run.folder for group in section.groups for run in group.runs if not run.record]:
        section.flags.append(
            f"Without a checkpoint, the task split and dataset of these runs are unknown: {listing(unknown)}."
        )


def _drop_repeated_seeds(section: Section, group: Group) -> None:
    """A copy or a branch of a run is no further sample."""
    seeds = _by(sorted(group.runs, key=lambda run: (run.seed, -run.step)), lambda run: run.seed)
    group.runs = [kept for kept, *_ in seeds.values()]
    section.flags += [
        f"{listing(run.folder for run in same)} have the same settings and seed. Only the first is counted."
        for same in seeds.values()
        if len(same) > 1
    ]
