"""Follows the README of examples/own-package, with that package installed away from the checkout."""

import ast
import importlib
import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lit_metarl import InputError
from lit_metarl.cli import main
from lit_metarl.core.configs import read_config
from lit_metarl.envs import PointRobot
from lit_metarl.envs.registry import make_family
from lit_metarl.workflows import sweeping
from tests.support import ROOT

EXAMPLE = ROOT / "examples/own-package"


def test_its_methods_are_found_and_learn(monkeypatch, capsys):
    shutil.copytree(EXAMPLE, "source")
    install = ["install", "--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", "site", "./source"]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    monkeypatch.syspath_prepend(Path("site").absolute())
    monkeypatch.setattr(sweeping, "job_slots", lambda jobs, threads: [{}])
    monkeypatch.setattr(
        sweeping.Pool, "_call", lambda _, job, slot, name, *more: main([name, *job.arguments, *more]) or 0
    )
    for line in (EXAMPLE / "README.md").read_text().splitlines():
        if line.startswith("lit-metarl "):
            main(
                [*shlex.split(line)[1:], *["--plots.interval=null"] * line.startswith(("lit-metarl f", "lit-metarl s"))]
            )
    listed = capsys.readouterr().out.split()
    assert {"reinforce/lever", "context-sac/lever", "cloning/lever", "pearl/lever"} <= {*listed}
    for run, protocol in {"reinforce": "online", "context-sac": "online", "cloning*/seed-0": "offline"}.items():
        (report,) = Path("runs").glob(f"{run}/test.json")
        scores = json.loads(report.read_text())["metrics"]
        assert scores[f"{protocol}/test/return"] >= 0.8 * scores[f"{protocol}/test/oracle_return"], run


@pytest.mark.parametrize("path", sorted(EXAMPLE.rglob("*.py")), ids=lambda path: path.stem)
def test_each_file_is_short_and_uses_public_names(path):
    assert len(path.read_text().splitlines()) < 100
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("lit_metarl"):
            assert {alias.name for alias in node.names} <= {*importlib.import_module(node.module).__all__}
        assert not (isinstance(node, ast.Attribute) and node.attr.startswith("_") and node.attr != "__init__")


def test_a_broken_package_harms_only_its_own_names(monkeypatch):
    Path("broken-1.dist-info").mkdir()
    Path("broken-1.dist-info/METADATA").write_text("Name: broken\nVersion: 1\n")
    Path("broken-1.dist-info/entry_points.txt").write_text(
        "[lit_metarl.methods]\ngone = nowhere:Gone\nwrong = json:JSONDecoder\nrl2 = nowhere:RL2\n"
        "[lit_metarl.families]\nlost = nowhere:Lost\npoint-robot = nowhere:Robot\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    main(["list"])
    assert read_config("rl2/point-robot")["model"]["class_path"] == "lit_metarl.methods.RL2"
    assert isinstance(make_family("point-robot"), PointRobot)
    for name, message in {"gone/point-robot": "nowhere:Gone cannot be imported", "wrong": "is no method"}.items():
        with pytest.raises(InputError, match=message):
            read_config(name)
    with pytest.raises(InputError, match=r"nowhere\.Lost cannot be imported"):
        make_family("lost")
