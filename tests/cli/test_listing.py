import os
import subprocess
import sys
from pathlib import Path
from runpy import run_path

import pytest

from lit_metarl import envs, methods
from lit_metarl.cli import main
from lit_metarl.cli.listing import measured
from lit_metarl.core import registry
from lit_metarl.envs.registry import make_family
from tests.families import FAMILIES, NAMED, SUITES
from tests.processes import command
from tests.support import ROOT


def test_the_registry_has_every_public_method_and_family():
    assert {entry.class_path.rpartition(".")[2] for entry in registry.methods().values()} == {
        name for name in methods.__all__ if "Method" not in name
    } - {"SupervisedUNICORN", "Greedy", "Thompson", "UCB"}
    public = {kind for name in envs.__all__ if name != "TorchRLEnv" and "name" in vars(kind := getattr(envs, name))}
    assert public - {envs.Grid} == {*FAMILIES.values()}
    for name, entry in registry.families().items():
        if name.startswith("metaworld"):  # It cannot be installed beside our MuJoCo.
            continue
        family = make_family(name)
        assert ("discrete" in entry.has, "one task" in entry.has) == (family.discrete, len(family.task_list()) == 1)
        assert name in [*NAMED, *SUITES] or family.name == name


def test_what_list_shows_is_what_was_measured():
    assert (ROOT / "lit_metarl/cli/measured.csv").read_text() == run_path(ROOT / "benchmarks/measured.py")["summary"]()


def test_list(capsys):
    main(["list"])
    everything = capsys.readouterr().out
    assert all(name in everything for name in [*registry.methods(), *registry.families(), *measured()])
    main(["list", "rl2/grid-5"])
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if line.startswith("rl2")]
    assert rows == [
        ["rl2/grid-5x5", *filter(None, measured()["rl2/grid-5x5"].values())],
        ["rl2/grid-5x5-paper"],
    ]
    with pytest.raises(SystemExit, match="2"):
        main(["list", "familys"])
    assert "Did you mean 'families'" in capsys.readouterr().err


@pytest.mark.parametrize("arguments", ["--help", "list", "sweep --help", "play --help", "completion zsh"])
def test_quick_commands_import_nothing_slow(arguments):
    done = command(*arguments.split(), PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "lit_metarl.cli" in imported) == (0, True)
    assert not imported & {"torch", "numpy", "matplotlib", "jsonargparse"}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("lit-metarl re", ["report"]),
        ("lit-metarl fit --config rl2/grid-7", ["rl2/grid-7x7", "rl2/grid-7x7-paper"]),
        ("lit-metarl test -c mi", ["mine.yaml"]),
        ("lit-metarl fit -c varibad/grid-5x5 --model.vae.kl", ["--model.vae.kl_weight"]),
        ("lit-metarl sweep rl2/grid-5x5 ldm/grid-7x7-l", ["ldm/grid-7x7-long"]),
        ("lit-metarl collect --family ant-", ["ant-dir", "ant-goal"]),
        ("lit-metarl sweep rl2/grid-5x5 --trainer.max", ["--trainer.max_steps"]),
        ("lit-metarl list fam", ["families"]),
        ("lit-metarl play --ck", ["--ckpt_path"]),
    ],
)
def test_bash_completes(line, expected):
    Path("mine.yaml").touch()
    script = """eval "$(lit-metarl completion bash)"; COMP_LINE=$1 COMP_POINT=${#1} COMP_TYPE=9
        $(complete -p lit-metarl | sed 's/.*-F //'); echo ${COMPREPLY[@]}"""
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-c", script, "bash", line], env=variables, capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == expected
