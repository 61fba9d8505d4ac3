"""Follows the README, the tutorials and the guides. Bash reads their commands, and this process runs them, shrunk."""

import os
import re
import runpy
import subprocess
import sys
import tomllib
from itertools import islice
from pathlib import Path

import optuna
import pytest
from matplotlib.figure import Figure
from mkdocs.commands.build import build
from mkdocs.config import load_config

from lit_metarl.callbacks.videos import Recording
from lit_metarl.cli import main
from lit_metarl.core.settings import flatten
from lit_metarl.core.storage.yaml_files import load_yaml
from lit_metarl.workflows import sweeping
from tests import guide_method
from tests.pages import PAGES, ROOT, blocks

RECORD = r"""
note() { printf '%s\0' "$@" >> .commands; printf '\1' >> .commands; }
lit-metarl() { note lit-metarl "$@"; }; pip() { note pip "$@"; }; python() { note python "$@"; }
make() { note make "$@"; }; torchrun() { note torchrun "$@"; }; srun() { "$@"; }; sbatch() { source "$1"; }
RANK=0 ADDRESS=127.0.0.1
"""
#: Several devices and nodes have tests of their own.
ONE_DEVICE = "--trainer.strategy=auto --trainer.devices=1 --trainer.num_nodes=1"
SHRUNK = {
    "collect": "--episodes=1",
    "fit": f"--trainer.max_steps=2 {ONE_DEVICE} --evaluation.repeats=1 --evaluation.tasks=3 --plots.interval=null",
    "play": "--episodes=1",
    "sweep": "--seeds 0",
    "test": "--plots.interval=null --evaluation.estimate_updates=5",
}
SHRUNK_IN_PYTHON = {r"max_steps=\d+": "max_steps=2", r"(collect\(.*)episodes=\d+": r"\1episodes=1, task_count=10"}
#: What each page must have led to.
OUTCOMES = {
    "README": [
        "runs/demo/test.json",
        "trial.gif",
        "my-report/index.html",
        "runs/pendulum/test.json",
        "runs/buildings/test.json",
    ],
    "first-run": ["first.mp4", "report/tables/grid-5x5-online-test-return-improvement.tex", "first-onnx/observe.onnx"],
    "offline": ["runs/unicorn/checkpoints/best.ckpt"],
    "own-data": ["runs/mine/test.json"],
    "own-environment": ["runs/slider/test.json", "slider.gif"],
    "own-method": ["runs/predictor/test.json"],
    "scoring": [],
    "choosing": [],
    "after-training": ["heavier.json", "runs/heavy/checkpoints/best.ckpt"],
    "coming-from": [],
    "tuning": ["runs/tuning/*/*/*/seed-1/validate.json", "runs/tuned/*/*/*/seed-3/test.json"],
    "clusters": ["runs/seeds/*/seed-0/test.json", "runs/array/rl2*/seed-0/test.json", "runs/nodes/metrics.csv"],
    "reports": ["report/index.html", "runs/quiet/test_curve.csv", "trial.gif", "boards/*/*/events*", "runs/0/videos/*"],
    "deployment": ["graphs/act.onnx"],
    "benchmarks": ["runs/cards/test.json"],
}


def lit_metarl(command, *arguments):
    shrunk = SHRUNK.get(command, "").split()
    if command == "fit" and any(re.search("(rl2|varibad)([/-]|$)", argument) for argument in arguments):
        shrunk += ["--data.environments=16", "--data.warm_up_steps=0", "--latents.interval=null"]
    os.environ.pop("PL_GLOBAL_SEED", None)
    if "--print_config" in arguments:
        with pytest.raises(SystemExit, match=r"^0$"):
            main([command, *arguments])
    else:
        main([command, *arguments, *shrunk])
    return 0


def pip(command, *requirements):
    """What it asks for must be what the tests run on. Installing has a test of its own."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    known = {".", *(f".[{extra}]" for extra in project), *project["dev"]}
    assert command == "install"
    assert all(each in known or f"TORCH ?= {each}\n" in (ROOT / "Makefile").read_text() for each in requirements)


def make(target):
    recipe = subprocess.run(
        ["make", "-sn", "-o", "setup", target], cwd=ROOT, capture_output=True, text=True, check=True
    )
    if target == "test":
        assert "pytest" in recipe.stdout
    else:
        shell(recipe.stdout.replace(".venv/bin/", ""))


PROGRAMS = {
    "lit-metarl": lit_metarl,
    "pip": pip,
    "make": make,
    "python": lambda path: runpy.run_path(ROOT / path if path.startswith("examples/") else path),
    "torchrun": lambda *words: lit_metarl(*words[words.index("lit_metarl") + 1 :]),
}


def shell(script):
    subprocess.run(["bash", "-euc", RECORD + script], check=True)
    commands = Path(".commands").read_text()
    Path(".commands").unlink()
    for program, *arguments in (command.split("\0")[:-1] for command in commands.split("\1")[:-1]):
        PROGRAMS[program](*arguments)


def python(code, names):
    for pattern, shrunk in SHRUNK_IN_PYTHON.items():
        code = re.sub(pattern, shrunk, code)
    exec(code, names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_command_and_snippet_runs(page, monkeypatch):
    optimise, save, frames, names = optuna.Study.optimize, Figure.savefig, Recording.frames, {}
    # Figures are built but not drawn, and films are cut short. Both take long, and have tests of their own.
    monkeypatch.setattr(Recording, "frames", lambda *arguments, **options: islice(frames(*arguments, **options), 2))
    monkeypatch.setattr(Figure, "savefig", lambda _, *arguments, **options: save(Figure((1, 1)), *arguments, **options))
    monkeypatch.setattr(optuna.Study, "optimize", lambda study, objective, n_trials: optimise(study, objective, 1))
    monkeypatch.setattr(sweeping, "job_slots", lambda jobs, threads: [{}])
    monkeypatch.setattr(
        sweeping.Pool, "_call", lambda _, job, slot, name, *more: lit_metarl(name, *job.arguments, *more)
    )
    if "export PYTHONPATH=.\n" in page.read_text():
        monkeypatch.syspath_prepend(Path.cwd())
    for block in blocks(page):
        if block.file:
            Path(block.file).write_text(block.text)
        else:
            {"sh": shell, "python": lambda code: python(code, names)}[block.language](block.text)
    assert [pattern for pattern in OUTCOMES[page.stem] if not list(Path().glob(pattern))] == []
    sys.modules.pop("predictor", None)


def test_the_guides_method_is_under_100_lines():
    assert len(guide_method.SOURCE.splitlines()) < 100


@pytest.mark.parametrize(
    ("heading", "config"),
    {
        "FOCAL": "focal/cheetah-vel",
        "PEARL": "pearl/point-robot",
        "VariBAD": "varibad/grid-5x5",
        "MBPO": "mbpo/hopper",
    }.items(),
)
def test_the_settings_that_theirs_are_mapped_to_exist(heading, config, capsys):
    section = (ROOT / "docs/guides/coming-from.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    named = set(re.findall(r"`((?:model|data|trainer|evaluation)\.[\w.]+)`", section))
    lit_metarl("fit", "--config", f"{config}-paper", "--print_config")
    keys = {key.removesuffix(".class_path") for key in flatten(load_yaml(capsys.readouterr().out))}
    assert len(named) > 5
    assert named - keys == set()


def test_every_method_has_a_page_with_the_same_sections():
    sections = ["When to use it", "Spaces", "Run it", "How it works", "Main settings"]
    sections += ["Departures from the authors' code", "Results"]
    for config in (ROOT / "configs").glob("*.yaml"):
        page = ROOT / re.search(r"docs/methods/[\w-]+\.md", config.read_text())[0]
        assert re.findall("^## (.*)", page.read_text(), re.MULTILINE) == sections, page


def test_the_site_builds_with_every_page_and_no_broken_link():
    build(load_config(str(ROOT / "mkdocs.yml"), site_dir=str(Path("site").absolute())))
    assert "trial.gif" in Path("site/index.html").read_text()
    assert Path("site/guides/own-method/index.html").is_file()
    assert "So many updates at the start train the VAE alone" in Path("site/reference/index.html").read_text()
