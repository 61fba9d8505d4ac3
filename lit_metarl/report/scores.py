"""A group's numbers, ready for figures and tables. Shapes: R runs, K tasks, E episodes, X points of a curve."""

import itertools
from dataclasses import dataclass

import numpy as np

from lit_metarl.report.groups import Group, Section
from lit_metarl.report.runs import Run

_PROTOCOLS = ("offline", "online", "non_prior", "shifted", "buffer")
_MOST_POINTS = 200


def usual_metrics(section: Section) -> list[str]:
    """Each protocol's return in its most held-out split, or without a simulator its estimate or the action error."""
    groups = [group for group in section.groups if not group.is_blind] or section.groups
    runs = [run for group in groups for run in group.runs]
    known = set().union(*(run.metrics() for run in runs))

    def held_out(*patterns: str) -> list[str]:
        options = ([pattern.format(split) for split in ("test", "val", "train")] for pattern in patterns)
        return [name for names in options if (name := next(filter(known.__contains__, names), None))]

    whole_trials = any(str(run.settings.get("data.class_path")).endswith("OnPolicyDataModule") for run in runs)
    returns = ["online/{}/trial_return"] * whole_trials + [f"{protocol}/{{}}/return" for protocol in _PROTOCOLS]
    return held_out(*returns) or held_out("estimate/{}/return") or held_out("loss/{}/action_error")


@dataclass(frozen=True)
class Finals:
    """A group's final scores."""

    group: Group
    runs: list[Run]
    #: Whether they come from `test.json`. If not, they are the last that were logged.
    tested: bool
    #: (R, K). Without each task's score, their mean stands as the only task.
    scores: np.ndarray
    #: The K entries of a `test.json`'s `tasks`, if the scores are theirs.
    tasks: list[dict] | None

    @property
    def source(self) -> str:
        tested = self.runs[0].tested
        source = f"test, at {tested['chosen_by']}" if self.tested and tested else "last evaluation"
        return source + ", unfinished" * (not self.runs[0].finished)

    def of(self, metric: str) -> np.ndarray:
        """(R,): another metric from the same source, or NaN."""
        return np.array([_final(run, metric, self.tested) for run in self.runs])

    def by_task(self, name: str) -> np.ndarray:
        """(K,): the mean over the runs of another figure of its `tasks`, such as `estimate/straying`."""
        tested = [run.tested["tasks"] for run in self.runs if run.tested]
        return np.mean([[entry.get(name, np.nan) for entry in tasks] for tasks in tested], axis=0)

    def by_episode(self, metric: str, name: str = "episode") -> np.ndarray:
        """(R, E) returns or lengths, for that metric's protocol and split."""
        names = (f"{metric.rpartition('/')[0]}/{name}_{index}" for index in itertools.count(1))
        returns = itertools.takewhile(lambda values: np.isfinite(values).all(), map(self.of, names))
        return np.array(list(returns)).reshape(-1, len(self.runs)).T

    def steps_before(self, metric: str) -> np.ndarray | None:
        """(E,): the steps of the task that the agent had seen when each episode began, if that is known."""
        run, episodes = self.runs[0], self.by_episode(metric).shape[1]
        if not metric.startswith("online/"):
            rows = run.evaluation("context_rows") or run.horizon
            return np.arange(1, episodes + 1) * rows if rows else None
        if (lengths := self.by_episode(metric, "length")).shape[1] == episodes:
            return np.cumsum([0, *lengths.mean(axis=0)])[:-1]
        return np.arange(episodes) * run.horizon if run.horizon else None


def _final(run: Run, metric: str, tested: bool) -> float:
    if tested:
        return (run.tested or {}).get("metrics", {}).get(metric, np.nan)
    values = run.curve(metric)[1]
    return float(values[-1]) if len(values) else np.nan


def finals(group: Group, metric: str) -> Finals | None:
    """Of its finished runs, or if there is none, of the others. All come from one source, so that they compare."""
    scored = [run for run in group.runs if np.isfinite([_final(run, metric, tested) for tested in (True, False)]).any()]
    if not (runs := [run for run in scored if run.finished] or scored):
        return None
    sources = [[run for run in runs if np.isfinite(_final(run, metric, tested))] for tested in (True, False)]
    tested, runs = len(sources[0]) >= len(sources[1]), max(sources, key=len)
    means = np.array([[_final(run, metric, tested)] for run in runs])
    protocol, _, name = [*metric.split("/"), "", ""][:3]
    tasks = [run.tested["tasks"] for run in runs if run.tested and tested]
    if len({tuple(entry["task"] for entry in own) for own in tasks}) == 1:
        scores = np.array([[entry.get(f"{protocol}/{name}", np.nan) for entry in own] for own in tasks], dtype=float)
        # A spread, a probe or another split's return is no mean over these tasks.
        if scores.size and np.allclose(scores.mean(axis=1), means[:, 0]):
            return Finals(group, runs, tested, scores, tasks[0])
    return Finals(group, runs, tested, means, None)


def learning_curves(group: Group, metric: str, clock: str) -> tuple[np.ndarray, np.ndarray] | None:
    """(X,) times and the (R, X) values, interpolated. A finished run keeps its last value, and any other ends."""
    curves = [(run, *run.curve(metric, clock)) for run in group.runs]
    curves = [(run, times, values) for run, times, values in curves if len(times) and times[-1] > 0]
    if not curves:
        return None
    grid = np.unique(np.concatenate([times for _, times, _ in curves]))
    grid = grid if len(grid) <= _MOST_POINTS else np.linspace(grid[0], grid[-1], _MOST_POINTS)
    # Runs that are first measured at the same update differ in its time.
    first = min(run.curve(metric)[0][0] for run, _, _ in curves)
    rows = [
        np.interp(
            grid,
            times,
            values,
            left=None if run.curve(metric)[0][0] == first else np.nan,
            right=None if run.finished else np.nan,
        )
        for run, times, values in curves
    ]
    return grid, np.array(rows)
