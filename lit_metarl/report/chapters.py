"""What a report says about one family."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations, islice

import numpy as np

from lit_metarl.core.errors import listing
from lit_metarl.evaluation.estimates import MOST_STRAYING
from lit_metarl.report import figures
from lit_metarl.report.comparisons import CLOCK_NAMES, COLUMN_INCHES, Canvas, Reference
from lit_metarl.report.groups import ABSENT, Group, Section, differing
from lit_metarl.report.page import Page
from lit_metarl.report.runs import Run
from lit_metarl.report.scores import Finals, finals
from lit_metarl.report.statistics import Estimate, aggregate, interquartile_mean, mean, probability_of_improvement
from lit_metarl.report.tables import Cell, Table

#: A run and a split -> the return per episode of a scripted policy that cannot tell its tasks apart, if known.
BlindReturn = Callable[[Run, str], float | None]
_STATISTICS = {"mean": mean, "IQM": interquartile_mean}
_MOST_LATENT_SPACES = 12
_BESIDE_RETURNS = {"oracle": "oracle_return", "task-blind, estimated": "blind_return", "logged": "logged_return"}


def add_chapter(page: Page, section: Section, metrics: Sequence[str], blind_return: BlindReturn) -> None:
    page.begin(section.name, section.flags)
    runs = [run for group in section.groups for run in group.runs]
    if unfinished := [run.folder for run in runs if not run.finished]:
        section.flags.append(
            f"Unfinished: {listing(unfinished)}. A curve is dotted where it lacks a run. "
            "Final scores leave these out, unless their group has no other."
        )
    if any(
        len(split["train"]) > 1 and split["test"] == split["train"]
        for run in runs
        if (split := run.record.get("split"))
    ):
        section.flags.append("Nothing is held out: the test tasks are the training tasks.")
    _flag_tests(section)
    for group in section.groups:
        if privileges := group.runs[0].record.get("privileges"):
            section.flags.append(f"{group.label} is given the training tasks' {listing(privileges)}, as a privilege.")
    for metric in metrics:
        if scored := [own for group in section.groups if (own := finals(group, metric))]:
            _add_metric(page, section, metric, scored, _references(section, metric, scored, blind_return))
    _add_latents(page, section)
    _add_runs(page, section)
    section.flags += [note for run in runs for note in run.notes]


def _flag_tests(section: Section) -> None:
    runs = [run for group in section.groups for run in group.runs if run.finished]
    untested = [run for run in runs if not run.tested]
    if 0 < len(untested) < len(runs):
        section.flags.append(
            f"Not tested: {listing(run.folder for run in untested)}. Such a run's group is scored by its last "
            f"evaluation, and if it has none the run is left out. For each, run as here: {untested[0].test_command}"
        )


def _references(section: Section, metric: str, scored: Sequence[Finals], blind_return: BlindReturn) -> list[Reference]:
    """Only where all groups agree on the value, which they do if they are scored in the same tasks."""
    prefix, _, name = metric.rpartition("/")
    if name not in ("return", "trial_return"):
        return []

    def agreed(per_episode: Sequence[float | None]) -> float | None:
        episodes = [own.by_episode(metric).shape[1] if name == "trial_return" else 1 for own in scored]
        values = np.array(per_episode, dtype=float) * episodes
        return float(values.mean()) if np.allclose(values, values[0], rtol=0.01) else None

    def trained(groups: Iterable[Group]) -> float | None:
        """Such an agent reads no context, so its return under one protocol stands for all, and for every episode."""
        alike = (group for group in groups if all(group.shares_tasks_with(own.group) for own in scored))
        found = (finals(group, f"{prefix}/return") or finals(group, f"online/{split}/return") for group in alike)
        returns = [float(own.scores.mean()) for own in found if own and own.runs[0].finished]
        return agreed([max(returns)] * len(scored)) if returns else None

    def measured(name: str) -> float | None:
        """Over a trial, this takes the last episode's starts for those of all."""
        return agreed([own.of(f"{prefix}/{name}").mean() for own in scored])

    split = prefix.rpartition("/")[2]
    oracles = {
        "oracle": lambda: measured("oracle_return"),
        "oracle, trained": lambda: trained(group for group in section.groups if group.is_oracle),
    }
    blind = {
        "task-blind, trained": lambda: trained(group for group in section.groups if group.is_blind),
        "task-blind, estimated": lambda: measured("blind_return"),
        "task-blind, scripted": lambda: agreed([blind_return(own.runs[0], split) for own in scored]),
    }
    references: list[Reference] = []
    for sources in (oracles, blind):
        known = (
            Reference(label, value, sources is oracles) for label in sources if (value := sources[label]()) is not None
        )
        references += islice(known, 1)
    return references


def _add_metric(page: Page, section: Section, metric: str, scored: list[Finals], references: list[Reference]) -> None:
    canvas = Canvas(section.groups)
    estimates = {
        own.group: {name: aggregate(own.scores, statistic) for name, statistic in _STATISTICS.items()} for own in scored
    }
    rows: list[list[Cell]] = [
        [
            own.group.label,
            len(own.runs),
            *estimates[own.group].values(),
            aggregate(own.scores.mean(axis=1, keepdims=True), mean),
            own.source,
        ]
        for own in scored
    ]
    caption = (
        "Final scores. The mean and interquartile mean (IQM) are resampled task by task, as if a run's tasks were "
        "independent. Where a seed is lucky in all at once, resampling whole runs is the safer guide."
    )
    columns = ["group", "runs", *_STATISTICS, "mean of whole runs", "from"]
    page.add_table(metric, "scores", caption, Table(columns, rows))
    _add_improvements(page, metric, scored)
    _add_tasks(page, section, metric, scored)

    # A run may have scored only its validation tasks while it trained. The lines belong to other tasks then.
    logged = any(len(run.curve(metric)[0]) for own in scored for run in own.runs)
    curve, lines = (metric, references) if logged else (metric.replace("/test/", "/val/"), [])
    for clock, name in CLOCK_NAMES.items():
        page.add_figure(metric, clock, f"Learning, against {name}.", canvas.learning_curve(curve, clock, lines))
    page.add_figure(metric, "estimates", "Final scores.", canvas.estimates(metric, estimates, references))
    if metric.endswith("/return"):
        for unit in ("episodes", "steps"):
            caption = f"Each episode's return, against the {unit} of the task that came before it."
            page.add_figure(metric, unit, caption, canvas.adaptation(metric, unit, scored, references))
    page.add_figure(metric, "tasks", "Final score in each task.", canvas.tasks(metric, scored))


def _add_tasks(page: Page, section: Section, metric: str, scored: list[Finals]) -> None:
    """For the groups that are scored in the same tasks as the first."""

    def labels(own: Finals) -> list[str]:
        return [str(entry.get("name", entry["task"])) for entry in own.tasks or ()]

    if not (scored := [own for own in scored if own.tasks]):
        return
    scored, entries = [own for own in scored if labels(own) == labels(scored[0])], scored[0].tasks or []
    columns: dict[str, Sequence[Cell]] = {"task": labels(scored[0])}
    if "parameters" in entries[0]:
        columns["parameters"] = [" ".join(f"{number:.3g}" for number in entry["parameters"][:8]) for entry in entries]
    protocol, _, name = metric.split("/")
    for own in scored:
        columns[own.group.label] = [aggregate(task[:, None], mean) for task in own.scores.T]
        if (protocol, name) == ("estimate", "return"):  # The model's doubt outweighs the spread between seeds.
            parts = (own.by_task(f"estimate/return{end}") for end in ("", "_low", "_high"))
            columns[own.group.label] = [Estimate(*task) for task in zip(*parts, strict=True)]
            straying = own.by_task("estimate/straying")
            columns[f"{own.group.label}, straying"] = [Estimate(task, math.nan, math.nan) for task in straying]
    for label, key in _BESIDE_RETURNS.items() if name == "return" else ():
        if f"{protocol}/{key}" in entries[0]:
            columns[label] = [Estimate(entry[f"{protocol}/{key}"], math.nan, math.nan) for entry in entries]
    page.add_table(
        metric, "per task", "Final score in each task.", Table(list(columns), list(zip(*columns.values(), strict=True)))
    )
    if protocol == "estimate":
        section.flags.append("There is no simulator, so returns are estimates from a model of the logs.")
        if far := [
            own.group.label for own in scored if own.of(metric.replace("/return", "/straying")).max() > MOST_STRAYING
        ]:
            section.flags.append(f"These stray too far from the logs to be judged: {listing(far)}.")


def _add_improvements(page: Page, metric: str, scored: list[Finals]) -> None:
    sign, rows = -1 if metric.startswith("loss/") else 1, list[list[Cell]]()
    ranked = sorted(scored, key=lambda own: -sign * own.scores.mean())
    for ours, theirs in combinations(ranked, 2):
        tasks = [[(entry["task"], entry.get("parameters")) for entry in own.tasks or ()] for own in (ours, theirs)]
        paired = bool(tasks[0]) and tasks[0] == tasks[1]
        scores = (sign * (own.scores if paired else own.scores.mean(axis=1, keepdims=True)) for own in (ours, theirs))
        chance = probability_of_improvement(*scores)
        rows.append([ours.group.label, theirs.group.label, chance, "each task" if paired else "means over tasks"])
    caption = "The probability that a run of one group beats a run of the other. A tie counts as half."
    page.add_table(metric, "improvement", caption, Table(["group", "against", "probability", "on"], rows))


def _add_latents(page: Page, section: Section) -> None:
    if len(section.groups) > _MOST_LATENT_SPACES:
        section.flags.append(f"Latent spaces are drawn for the first {_MOST_LATENT_SPACES} groups only.")
    for group in section.groups[:_MOST_LATENT_SPACES]:
        run = max(group.runs, key=lambda run: run.step)
        if (latents := run.latents()) is not None:
            figure = figures.latent_space(latents)
            figure.set_size_inches(COLUMN_INCHES, 2.6)
            figure.axes[0].set_title("")
            page.add_figure("latents", group.label, f"{group.label}, seed {run.seed}: each task's latent.", figure)


def _add_runs(page: Page, section: Section) -> None:
    groups = section.groups
    keys = [key for key in differing(groups) if key != "model.class_path"]
    settings = [[key, *(group.traits.get(key, ABSENT) for group in groups)] for key in keys]
    columns = ["setting", *(group.label for group in groups)]
    page.add_table("runs", "settings", "The settings in which groups differ.", Table(columns, settings))
    rows: list[list[Cell]] = [
        [group.label, str(run.folder), run.seed, run.step, run.settings["trainer.max_steps"], run.versions]
        for group in groups
        for run in group.runs
    ]
    page.add_table("runs", "list", "Every run.", Table(["group", "folder", "seed", "updates", "of", "code"], rows))
