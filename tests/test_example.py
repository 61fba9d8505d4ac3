import json
import shlex
import shutil
from pathlib import Path
from runpy import run_path

from lit_metarl.cli import main
from tests.support import ROOT

SHRUNK = {"collect": "--updates 3 --episodes 1", "fit": "--trainer.max_steps 2 --plots.interval null", "test": ""}


def test_the_commands_of_the_cart_run_shrunk(monkeypatch):
    shutil.copytree(ROOT / "examples/cart", ".", dirs_exist_ok=True)
    monkeypatch.syspath_prepend(Path.cwd())
    for line in Path("README.md").read_text().splitlines():
        if line.startswith("python "):
            run_path(line.split()[1])
        if line.startswith("lit-metarl "):
            main(shlex.split(f"{line} {SHRUNK[line.split()[1]]}")[1:])
    scores = {path.parent.name: json.loads(path.read_text())["metrics"] for path in Path().glob("runs/*/test.json")}
    assert scores.keys() == {"focal", "logs", "varibad", "blind"}
    assert scores["logs"]["offline/test/return"] < -1000 < scores["focal"]["offline/test/return"] < 0
