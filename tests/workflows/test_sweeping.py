import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from lit_metarl import InputError
from lit_metarl.cli import main
from lit_metarl.workflows import sweep, sweeping
from tests.support import ROOT, assert_same_run, load, write_config


@pytest.fixture
def calls(monkeypatch):
    """In place of the processes: notes each call, and leaves the file that it would."""
    noted = []

    def call(self, job, slot, command, *more):
        noted.append((command, job.folder.as_posix(), job.arguments, slot))
        (job.folder / f"{command}.json").touch()
        (job.folder / "metrics.csv").write_text("step,env_steps,seconds\n3,0,1\n")
        (job.folder / "config.yaml").write_text(f"trainer: {{max_steps: {3 + ('max_time' in str(job.arguments))}}}")
        time.sleep(0.01)
        return 0

    monkeypatch.setattr(sweeping.Pool, "_call", call)
    return noted


def test_a_sweep_that_is_stopped_resumes_and_ends_as_single_runs_do(dataset, trained, capsys):
    config = write_config("my é.yaml", dataset)
    arguments = ["sweep", config, "--out", "out", "--seeds", "0", "--jobs", "2", "--checkpoints.interval", "5"]
    arguments += ["--vary", "model.encoder_loss_weight", "1e1", "-1", "--trainer.callbacks+=tests.support.StopSweep"]
    variables = os.environ | {"PYTHONPATH": str(ROOT), "STOP_SWEEP_AT": "6"}
    stopped = subprocess.run([sys.executable, "-m", "lit_metarl", *arguments], env=variables, timeout=200, check=False)
    good, bad = (Path(f"out/my%20%C3%A9/model.encoder_loss_weight={value}/seed-0") for value in ("1e1", "-1"))
    assert (stopped.returncode, load(good)["global_step"]) == (128 + signal.SIGTERM, 7)

    os.environ["PYTHONPATH"] = str(ROOT)
    with pytest.raises(SystemExit, match=r"1 run\(s\) failed"):
        main(arguments)
    assert f"failed   {bad}: encoder_loss_weight is -1" in capsys.readouterr().err
    assert_same_run(good, trained("focal"))
    assert json.loads((good / "test.json").read_text())["checkpoint"].endswith("best.ckpt")


def test_it_crosses_everything_and_skips_what_is_finished(calls):
    Path("more.yaml").write_text("trainer: {max_steps: 3}")
    vary = {"model.policy.hidden_sizes": [[8, 8], "[4]"], "data.data_dir": ["../a b/" + "c" * 300]}
    settings = {"seeds": [3, 1], "vary": vary, "flags": ["-c", "more.yaml"], "jobs": 1}
    result = sweep(["rl2/grid-5x5", "varibad/grid-5x5.yaml"], "out", **settings)
    assert len(set(result.finished)) == 8
    assert all(len(folder.parts) == 5 and ".." not in folder.parts for folder in result.finished)
    assert [command for command, *_ in calls] == ["fit", "test"] * 8
    assert calls[0][2][:4] == ["--config=rl2/grid-5x5", "-c", "more.yaml", "--model.policy.hidden_sizes=[8, 8]"]
    assert calls[0][2][5] == "--seed_everything=3"

    calls.clear()
    (result.finished[2] / "test.json").unlink()
    assert sweep(["rl2/grid-5x5", "varibad/grid-5x5.yaml"], "out", **settings) == result
    assert {folder for _, folder, *_ in calls} == {result.finished[2].as_posix()}

    calls.clear()
    (result.finished[1] / "config.yaml").write_text("trainer: {max_steps: 9}")  # As if resumed by hand.
    sweep(["rl2/grid-5x5", "varibad/grid-5x5.yaml"], "out", **settings)
    assert {folder for _, folder, *_ in calls} == {result.finished[1].as_posix()}

    calls.clear()
    Path("more.yaml").write_text("trainer: {max_steps: 4}")
    sweep("rl2/grid-5x5", "out", **settings)
    assert len(calls) == 8


@pytest.mark.parametrize(("first", "count"), [(0, 1), (1, 3), (0, 9)])
def test_a_slurm_array_of_any_length_covers_each_run_once(calls, first, count):
    for own in range(first, first + count):
        values = {"ID": own, "MIN": first, "MAX": first + count - 1, "COUNT": count}
        os.environ |= {f"SLURM_ARRAY_TASK_{name}": str(value) for name, value in values.items()}
        assert len(sweep("rl2/grid-5x5", "out", seeds=range(7), stage="validate", share_array=True).finished) <= -(
            -7 // count
        )
    scored = sorted(folder for command, folder, *_ in calls if command == "validate")
    assert scored == [f"out/rl2-grid-5x5/seed-{seed}" for seed in range(7)]
    os.environ["SLURM_ARRAY_TASK_MAX"] = "20"
    with pytest.raises(SystemExit, match="2"):
        main(["sweep", "rl2/grid-5x5", "--out", "out"])


def test_each_gpu_gets_one_run_at_a_time(calls, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    os.environ["CUDA_VISIBLE_DEVICES"] = "5,7"
    assert sweeping.job_slots(None, 3) == [{"OMP_NUM_THREADS": "3", "CUDA_VISIBLE_DEVICES": gpu} for gpu in "57"]
    sweep("rl2/grid-5x5", "out", seeds=range(6))
    assert {slot["CUDA_VISIBLE_DEVICES"] for *_, slot in calls} == {"5", "7"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"configs": "rl2/grid-5x6"}, "Did you mean 'rl2/grid-5x5'"),
        ({"flags": ["--config=absent.yaml"]}, "absent.yaml"),
        ({"seeds": [1, 1]}, "two runs would share it"),
        ({"seeds": [-1]}, "out of range"),
        ({"vary": {"model.rectify": []}}, "no values to try"),
        ({"vary": {"seed_everything": [1]}}, "sets seed_everything itself"),
        ({"flags": ["--trainer.default_root_dir=x"]}, "sets trainer.default_root_dir itself"),
        ({"vary": dict.fromkeys("abcdefghij", range(10))}, "limit of 10,000 runs"),
    ],
)
def test_mistakes_start_nothing(calls, settings, message):
    with pytest.raises(InputError, match=message):
        sweep(**{"configs": "rl2/grid-5x5", "out": "out"} | settings)
    assert not Path("out").exists()


def test_a_run_that_ran_out_of_time_is_not_finished(calls):
    for _ in range(2):
        result = sweep("rl2/grid-5x5", "out", seeds=[0], flags=["--trainer.max_time=00:00:00:02"])
        assert (result.finished, *result.failed.values()) == ([], "it stopped at update 3 of 4.")
    assert [command for command, *_ in calls] == ["fit", "fit"]
