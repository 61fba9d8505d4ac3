"""What releases stored or promised. Add to the files here, and never change or remove what is in them."""

import importlib
import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch

from lit_metarl.cli import main
from lit_metarl.core.storage.checkpoint import RECORD, read_checkpoint
from lit_metarl.core.storage.runs import CONFIG, HEADERS
from lit_metarl.data.datasets.files.episodes import read_episode
from lit_metarl.learners import DynamicsModel
from lit_metarl.methods.base import Method
from tests.support import ROOT, load

HERE = Path(__file__).parent
RELEASES = sorted(path.parent for path in HERE.rglob("last.ckpt"))
PACKAGES = ["", ".callbacks", ".cli", ".data", ".envs", ".learners", ".methods", ".needs", ".nn", ".workflows"]


def name_of(release):
    return release.relative_to(HERE).as_posix()


def public_objects():
    for package in (importlib.import_module(f"lit_metarl{name}") for name in PACKAGES):
        for name in package.__all__:
            yield f"{package.__name__}.{name}", getattr(package, name)


def test_the_docs_list_every_public_name():
    page = (ROOT / "docs/api.md").read_text()
    assert [name for name, _ in public_objects() if f"`{name.rpartition('.')[2]}" not in page] == []


def test_a_file_that_numpy_1_19_wrote():
    rows = read_episode(HERE / "numpy-1.19.npy").rows
    np.testing.assert_allclose(rows[0], [0, 0, 1, 0, -0.9, 0.1, 0], atol=1e-7)
    np.testing.assert_allclose(rows[2], [0.2, 0.05, 1, 1, -np.hypot(0.7, 0.15), 0.3, 0.15], atol=1e-7)


def dataset_of(release):
    """The flags for it. Runs on logs share the first release's, and one on images has an environment of the tests."""
    config = (release / "config.yaml").read_text()
    logs = ["--data.data_dir", str(HERE / "0.1/dataset")]
    return logs * ("data_dir" in config) + ["--trust_checkpoint=true"] * ("tests.spaces" in config)


@pytest.mark.parametrize("release", RELEASES, ids=name_of)
def test_a_stored_checkpoint_scores_as_it_did(release):
    places = [*dataset_of(release), "--trainer.default_root_dir", "run"]
    main(["test", "--ckpt_path", str(release / "last.ckpt"), *places, "--trainer.accelerator", "cpu"])
    expected, found = (
        json.loads(path.read_text())["metrics"] for path in (release / "test.json", Path("run/test.json"))
    )
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-3, abs=1e-4)
    assert Method.load_from_checkpoint(release / "last.ckpt", trust_checkpoint=True).updates == 4


def test_an_encoder_that_had_rmsprop_goes_on_with_adam():
    stored = torch.load(path := HERE / "0.2/ldm/last.ckpt")
    before, after = (each["optimizer_states"][1]["state"][0] for each in (stored, read_checkpoint(path)))
    torch.testing.assert_close(after["exp_avg_sq"] / (1 - 0.999 ** after["step"]), before["square_avg"])
    main(["fit", "--ckpt_path", str(path), "--trainer.max_steps", "5"])
    moved = load("runs/0")["state_dict"]["encoder.heads.weight"] - stored["state_dict"]["encoder.heads.weight"]
    assert 0 < moved.abs().max() < 2 * stored["optimizer_states"][1]["param_groups"][0]["lr"]


# LDM's first updates were RMSprop's, which no config leads to any more.
@pytest.mark.parametrize("release", [path for path in RELEASES if path != HERE / "0.2/ldm"], ids=name_of)
def test_a_stored_checkpoint_resumes_to_where_its_config_leads(release, monkeypatch):
    # MBPO's model was stored without its optimiser, which began anew at every fit.
    monkeypatch.setattr(DynamicsModel, "_optimiser", lambda own: torch.optim.Adam(own.parameters(), own.learning_rate))
    flags = [*dataset_of(release), "--trainer.max_steps", "8"]
    version = read_checkpoint(release / "last.ckpt")[RECORD]["versions"]["lit-metarl"]
    Path("config.yaml").write_text(f"{HEADERS[CONFIG]}lit-metarl {version}\n{(release / 'config.yaml').read_text()}")
    main(["fit", "--ckpt_path", str(release / "last.ckpt"), *flags])
    main(["fit", "--config", "config.yaml", *flags])
    resumed, afresh = (load(run)["state_dict"] for run in ("runs/0", "runs/1"))
    if release.name == "0.1":
        # Its z is near 0, so the gradient of the weights that read z is all rounding. It was trained on another
        # processor, and Adam turns such a gradient into a whole step.
        for weights in (resumed, afresh):
            for name in (name for name in weights if re.fullmatch(r"learner\..*layers\.0\.weight", name)):
                weights[name] = weights[name][:, :-2]
    for weights in (resumed, afresh):
        weights.pop("dynamics.adam_steps", None)
    torch.testing.assert_close(resumed, afresh, rtol=0, atol=1e-4)
