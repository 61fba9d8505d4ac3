"""Crosses configs, overrides and seeds, and finds which of those runs are still to be made."""

import hashlib
import itertools
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from lit_metarl.core.configs import read_config
from lit_metarl.core.errors import InputError, require_choice, require_range
from lit_metarl.core.limits import LARGEST
from lit_metarl.core.process import slurm
from lit_metarl.core.process.console import console
from lit_metarl.core.storage.runs import CONFIG
from lit_metarl.workflows.sweep_pool import RECEIPT, Job, Pool, Sweep, job_slots

MAX_RUNS = 10_000
_OWN_KEYS = ("seed_everything", "trainer.default_root_dir", "ckpt_path")
_LONGEST_NAME = 60


def sweep(
    configs: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    seeds: Sequence[int] = (0, 1, 2),
    vary: Mapping[str, Sequence[Any]] | None = None,
    flags: Sequence[str] = (),
    stage: Literal["test", "validate"] = "test",
    jobs: int | None = None,
    threads: int = 1,
    share_array: bool = False,
) -> Sweep:
    """Train and score every combination. Called again, it skips finished runs and resumes the others.

    Args:
        configs: Paths or shipped names, each a run of its own.
        out: Runs lie in `<out>/<config>/<key>=<value>/seed-<n>`.
        seeds: For `seed_everything`.
        vary: For each dotted key, the values to try.
        flags: Further arguments for every run, such as `--trainer.max_steps=100` or a `--config` to stack.
        stage: What ends each run, on its best checkpoint. Tune with `validate`.
        jobs: How many run at a time. By default one for each GPU, or else as many as the cores allow.
        threads: CPU threads of each. A resumed run is exact only with the same number.
        share_array: In a SLURM array, take only this element's share of the runs, as the command does.
    """
    require_choice("stage", stage, ("test", "validate"))
    require_range(1, LARGEST["jobs"], jobs=jobs, threads=threads)
    names = [str(name) for name in ([configs] if isinstance(configs, str | Path) else configs)]
    planned = _plan(names, Path(out).expanduser(), seeds, vary or {}, list(map(str, flags)), stage)
    planned = planned[slurm.array_share()] if share_array else planned
    finished = {job.folder for job in planned if _is_finished(job, stage)}
    result, waiting = Sweep(list(finished)), [job for job in planned if job.folder not in finished]
    console(stderr=True).print(f"{len(planned)} run(s), of which {len(result.finished)} are finished.")
    if waiting:
        Pool(job_slots(jobs, threads), stage, result).run(waiting)
    order = {job.folder: place for place, job in enumerate(planned)}
    result.finished.sort(key=order.__getitem__)
    return result


def _plan(
    configs: list[str], out: Path, seeds: Sequence[int], vary: Mapping[str, Sequence[Any]], flags: list[str], stage: str
) -> list[Job]:
    if out.is_file():
        raise InputError(f"{out}: is a file. Give a folder as out.")
    for key in {*vary, *(flag[2:].partition("=")[0] for flag in flags if flag.startswith("--"))} & set(_OWN_KEYS):
        raise InputError(f"A sweep sets {key} itself. Leave it out, and use seeds and out.")
    for seed in seeds:
        require_range(0, 2**32 - 1, seeds=seed)
    for key, values in {"configs": configs, "seeds": seeds, **vary}.items():
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise InputError(f"{key} has no values to try. Give a list of them.")
    choices = [[f"{key}={_typed(value)}" for value in values] for key, values in vary.items()]
    crossed: list[Any] = list(itertools.islice(itertools.product(seeds, configs, *choices), MAX_RUNS + 1))
    if len(crossed) > MAX_RUNS:
        raise InputError(f"This sweep is past the limit of {MAX_RUNS:,} runs. Vary less, or split it.")

    contents = {name: read_config(name) for name in configs}
    words = [word for flag in flags for word in flag.split("=", 1 if flag.startswith("--config=") else 0)]
    stacked = [read_config(name) for flag, name in itertools.pairwise(words) if flag in ("-c", "--config")]
    jobs = []
    for seed, config, *overrides in crossed:
        name = Path(config).stem if Path(config).expanduser().is_file() else config.removesuffix(".yaml")
        folder = out.joinpath(*map(_folder_name, [name.replace("/", "-"), *overrides]), f"seed-{seed}")
        own = [*flags, *(f"--{override}" for override in overrides), f"--seed_everything={seed}"]
        asked = {"configs": [contents[config], *stacked], "flags": own, "stage": stage}
        jobs.append(Job(folder, [f"--config={config}", *own, f"--trainer.default_root_dir={folder}"], asked))
    for path, count in Counter(str(job.folder).casefold() for job in jobs).items():
        if count > 1:
            raise InputError(f"{path}: two runs would share it. Give each seed, value and config's name once.")
    return jobs


def _typed(value: Any) -> str:
    return str(value) if isinstance(value, str | Path) else json.dumps(value)


def _folder_name(text: str) -> str:
    name = quote(text, safe="=,+")
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 9]}-{hashlib.blake2b(name.encode(), digest_size=4).hexdigest()}"


def _is_finished(job: Job, stage: str) -> bool:
    present = all((job.folder / name).is_file() for name in (RECEIPT, CONFIG, f"{stage}.json"))
    return present and (job.folder / RECEIPT).read_bytes() == job.receipt().encode()
