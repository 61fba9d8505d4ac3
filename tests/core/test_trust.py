"""Someone else's checkpoint is data."""

import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
import torch

from lit_metarl import InputError, load_agent
from lit_metarl.cli import main
from lit_metarl.core.storage.checkpoint import RECORD
from tests.support import MaxEncoder, fit, load, small_focal


@pytest.fixture
def forged(trained, monkeypatch):
    """Writes a checkpoint with one entry of its config replaced. Importing `marker` would leave a file."""
    Path("marker.py").write_text("open('ran', 'w').close()")
    Path("nested").write_text("class_path: marker.Part")
    monkeypatch.syspath_prepend(Path.cwd())

    def forge(path, value):
        checkpoint, (*parents, key) = load(trained("focal")), path.split("/")
        part = checkpoint[RECORD]
        for name in parents:
            part = part[name]
        part[key] = value
        torch.save(checkpoint, "theirs.ckpt")
        return "theirs.ckpt"

    yield forge
    assert not Path("ran").exists()
    assert "marker" not in sys.modules


def gymnasium_family(**settings):
    return {"class_path": "lit_metarl.envs.GymnasiumFamily", "init_args": settings}


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("model/class_path", "marker.Part"),
        ("model/init_args/encoder", "marker.Part"),
        ("model/init_args/encoder", "nested"),
        ("model/init_args/encoder", '{"class\\u005fpath": "marker.Part"}'),
        ("model/init_args/encoder", {"class_path": "lit_metarl.data.datasets.cache.FileLock"}),
        ("data/init_args/family", gymnasium_family(env="marker:Rail-v0")),
        ("data/init_args/family", gymnasium_family(env="Hopper-v5", termination="marker.rule")),
        ("data/init_args/family", gymnasium_family(env="Hopper-v5", termination="marker")),
        ("evaluation/family", {"class_path": "marker.Part"}),
        ("trainer/callbacks", [{"class_path": "marker.Part"}]),
        ("trainer/callbacks+", "ModelCheckpoint"),
        ("trainer/logger", {"class_path": "pytorch_lightning.loggers.CSVLogger", "init_args": {"save_dir": "ran"}}),
        ("trainer/logger", {"init_args": {"save_dir": "ran"}}),
    ],
    ids=range(13),
)
def test_whatever_names_code_outside_is_refused_with_the_flag(forged, path, value, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["fit", "--ckpt_path", forged(f"config/{path}", value), "--trainer.max_steps=13"])
    assert "--trust_checkpoint" in capsys.readouterr().err


@pytest.mark.parametrize("words", [["test"], ["play", "--out=a.gif"], ["export", "--out=out"], ["collect"]], ids=str)
def test_every_command_that_reads_a_checkpoint_refuses(forged, words, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([*words, "--ckpt_path", forged("config/model/init_args/encoder", {"class_path": "marker.Part"})])
    assert "(marker.Part)" in capsys.readouterr().err


@pytest.mark.parametrize("path", ["data/init_args/cache_dir", "trainer/default_root_dir"])
def test_it_chooses_no_place_to_write(forged, path):
    main(["fit", "--ckpt_path", forged(f"config/{path}", "ran"), "--trainer.max_steps=13"])
    assert load("runs/0")["global_step"] == 13


def test_a_file_that_is_named_like_a_split_is_no_code(forged):
    Path("test").write_text("pytest")
    main(["test", "--ckpt_path", forged("signature", None)])
    assert Path("runs/0/test.json").exists()


def test_a_report_builds_nothing_within_a_family(forged, trained):
    family = {"class_path": "lit_metarl.envs.Semicircle", "init_args": {"horizon": {"class_path": "marker.Part"}}}
    shutil.copytree(trained("focal"), "run")
    shutil.copy(forged("family", family), "run/checkpoints/last.ckpt")
    main(["report", "run", "--out", "report"])
    assert Path("report/index.html").exists()


def vast():
    value = [0] * 10
    for _ in range(9):
        value = [value] * 10
    return value


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("config/evaluation/context_sizes", vast()),
        ("spec/observation_size", 10**9),
        ("config/model/init_args/encoder/init_args/hidden_sizes", [60_000] * 3),
    ],
    ids=range(3),
)
def test_sizes_past_the_limits_are_refused(forged, path, value):
    with pytest.raises(InputError, match="past the limit"):
        load_agent(forged(path, value))


def test_a_file_that_unpacks_to_far_more_is_refused(forged):
    with zipfile.ZipFile(forged("versions", {}), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("theirs/padding", bytes(2**25))
    with pytest.raises(InputError, match="damaged"):
        load_agent("theirs.ckpt")


def test_ones_own_classes_work_and_anothers_need_a_word(dataset, monkeypatch):
    fit(dataset, model=small_focal(encoder=MaxEncoder()), steps=1)
    path = str(Path("run/checkpoints/last.ckpt").rename("moved.ckpt"))
    assert load_agent(path).latent.shape == (2,)
    assert Path(os.environ["XDG_CONFIG_HOME"], "lit_metarl/secret").stat().st_mode & 0o077 == 0
    monkeypatch.setenv("XDG_CONFIG_HOME", str(Path("another home").absolute()))
    with pytest.raises(InputError, match=r"tests\.support\.MaxEncoder"):
        load_agent(path)
    assert load_agent(path, trust_checkpoint=True).latent.shape == (2,)
    for number, word in enumerate(["--trust_checkpoint", "--model.encoder=tests.support.MaxEncoder"]):
        main(["test", "--ckpt_path", path, word])
        assert Path(f"runs/{number}/test.json").exists()
