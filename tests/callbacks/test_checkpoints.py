import shutil
from pathlib import Path

import pytest
import torch
from filelock import FileLock

from lit_metarl import InputError
from lit_metarl.callbacks import Checkpoints, Evaluation, resume_point
from lit_metarl.methods import FOCAL
from lit_metarl.nn import MeanEncoder
from lit_metarl.workflows import collect
from tests.support import (
    Crash,
    SpreadLoss,
    assert_same_run,
    fit,
    load,
    metric_rows,
    small_data,
    small_focal,
    small_trainer,
    snapshot,
    write_logs,
)

LAST = Path("run/checkpoints/last.ckpt")


def best_step(name, choose):
    trained = [row for row in metric_rows("run")[1:] if row[name]]
    return int(choose(reversed(trained), key=lambda row: float(row[name]))["step"])


@pytest.mark.parametrize(
    ("data", "settings", "name", "choose"),
    [
        ({}, {}, "offline/val/return", max),
        ({"val_tasks": 0}, {}, "offline/train/return", max),
        ({}, {"monitor": "online/val/episode_1", "mode": "min"}, "online/val/episode_1", min),
        ({}, {"monitor": "loss/train/critics"}, "loss/train/critics", min),
    ],
)
def test_best_follows_the_monitor(data, settings, name, choose):
    logs = collect("semicircle", "logs", task_count=6, episodes=1)
    fit(logs, data=small_data(logs, **data), checkpoints=Checkpoints(**settings), steps=24)
    assert load("run", "best")["global_step"] == best_step(name, choose)
    assert load("run", "best")["best_by"] == f"{choose.__name__} of {name}"


def test_without_a_simulator_the_latest_weights_are_the_best():
    fit(write_logs("logs"))
    assert best_step("loss/val/action_error", min) < 12
    assert (load("run", "best")["global_step"], load("run", "best")["best_by"]) == (12, "last update")


@pytest.mark.parametrize(
    ("monitor", "message"),
    [
        ("offline/test/return", "test tasks must not"),
        ("offline/val/retrun", "Did you mean 'offline/val/return'"),
        ("loss/val/critic", "Did you mean 'loss/val/critics'"),
    ],
)
def test_bad_monitors(dataset, monitor, message):
    with pytest.raises(InputError, match=message):
        fit(dataset, checkpoints=Checkpoints(monitor=monitor))
    assert not Path("run").exists()


def test_what_a_checkpoint_carries(dataset):
    data = fit(dataset).datamodule
    names = {path.name for path in LAST.parent.iterdir()}
    assert names == {"best.ckpt", "last.ckpt", "step-5.ckpt", "step-10.ckpt"}
    record = load("run")["lit_metarl"]
    assert (record["format_version"], record["split"], record["fingerprint"]) == (4, data.split, data.fingerprint)
    assert record["versions"]["torch"] == torch.__version__
    assert {"gymnasium", "mujoco"} <= record["versions"].keys()


def test_logs_and_best_that_are_ahead_of_last_are_put_right(dataset):
    rule = {"interval": 5, "monitor": "loss/val/critics"}
    fit(dataset, "whole", checkpoints=Checkpoints(**rule))
    shutil.copytree("whole", "run")
    shutil.copy("run/checkpoints/step-5.ckpt", LAST)
    with Path("run/metrics.csv").open("a") as file:
        file.write("1")  # A row cut short, which looks like an early one.
    fit(dataset, ckpt_path=LAST, checkpoints=Checkpoints(**rule))
    assert_same_run("whole", "run")


@pytest.mark.parametrize("steps", [12, 14], ids=["finished", "unfinished"])
def test_a_copy_that_a_kill_prevented_is_made_up_for(dataset, steps):
    fit(dataset, checkpoints=Checkpoints(interval=6, monitor="loss/val/critics"))
    assert load("run", "best")["global_step"] == 12
    Path("run/checkpoints/step-12.ckpt").unlink()
    shutil.copy("run/checkpoints/step-6.ckpt", "run/checkpoints/best.ckpt")
    fit(dataset, ckpt_path=LAST, steps=steps, checkpoints=Checkpoints(interval=6, monitor="loss/val/critics"))
    assert load("run", "step-12")["global_step"] == 12
    assert load("run", "best")["global_step"] >= 12


def test_a_run_that_died_before_its_first_checkpoint_starts_again(dataset):
    fit(dataset, "whole")
    with pytest.raises(ZeroDivisionError):
        fit(dataset, extra=[Crash(1)])
    shutil.rmtree("run/checkpoints")
    fit(dataset, ckpt_path=resume_point("run"))
    assert_same_run("whole", "run")


def test_a_finished_run_is_left_as_it_is(dataset):
    fit(dataset)
    before = snapshot(".")
    fit(dataset, ckpt_path=LAST)
    assert snapshot(".") == before


def test_an_older_checkpoint_opens_a_new_folder(dataset):
    fit(dataset)
    before = snapshot("run")
    fit(dataset, ckpt_path="run/checkpoints/step-5.ckpt")
    assert snapshot("run") == before
    assert_same_run("run", "runs/0")


def test_without_a_folder_runs_are_numbered(dataset):
    for _ in range(2):
        fit(dataset, None, steps=1)
    assert_same_run("runs/0", "runs/1")


def test_nothing_is_overwritten(dataset):
    fit(dataset, steps=2)
    fit(dataset, "other", steps=2)
    Path("mine").mkdir()
    Path("mine/config.yaml").write_text("mine")
    before = snapshot(".")
    with pytest.raises(InputError, match="already holds a run"):
        fit(dataset)
    with pytest.raises(InputError, match="would overwrite"):
        fit(dataset, "mine")
    with pytest.raises(InputError, match="holds another run"):
        small_trainer("other").test(small_focal(), datamodule=small_data(dataset), ckpt_path=LAST)
    with FileLock("run/.lock"), pytest.raises(InputError, match="another process"):
        fit(dataset, ckpt_path=LAST)
    assert snapshot(".") == before


def test_a_folder_of_the_users_is_not_taken_for_a_run(dataset):
    fit(dataset, steps=2)
    shutil.copytree("run/checkpoints", "project/checkpoints")
    Path("project/config.yaml").write_text("mine")
    before = snapshot("project")
    fit(dataset, None, ckpt_path="project/checkpoints/last.ckpt")
    assert snapshot("project") == before
    assert load("runs/0")["global_step"] == 12


def test_last_from_python(dataset):
    with pytest.raises(InputError, match="no such checkpoint"):
        fit(dataset, ckpt_path="last")
    fit(dataset, steps=4)
    with pytest.raises(InputError, match=r"whose model\.encoder_loss_weight is 10\.0 and not 1\b"):
        fit(dataset, model=small_focal(encoder_loss_weight=1), ckpt_path=resume_point("run"))
    fit(dataset, ckpt_path="last")
    fit(dataset, "whole")
    assert_same_run("whole", "run")


def test_scores_under_other_evaluation_settings_are_not_compared(dataset):
    fit(dataset, checkpoints=Checkpoints(monitor="loss/val/critics", mode="max"))
    assert load("run", "best")["global_step"] == 4
    checkpoints, evaluation = Checkpoints(monitor="loss/val/critics", mode="max"), Evaluation(repeats=1)
    fit(dataset, steps=13, ckpt_path=LAST, checkpoints=checkpoints, evaluation=evaluation)
    assert load("run", "best")["global_step"] == 13
    assert load("run", "step-4")["best_by"] == "max of loss/val/critics"


def test_a_model_is_never_scored_on_another_split(dataset):
    for model in (fit(dataset, steps=1).model, FOCAL.load_from_checkpoint(LAST)):
        with pytest.raises(InputError, match="task split is another"):
            small_trainer().test(model, datamodule=small_data(dataset, task_seed=5))


MISFITS = {
    "shapes": (lambda logs: {"model": small_focal(encoder=MeanEncoder(4, [16]))}, "the shape of encoder.network"),
    "mode": (lambda logs: {"model": small_focal("none")}, "learner.alpha"),
    "part": (lambda logs: {"model": small_focal(encoder_loss=SpreadLoss())}, "model.encoder_loss.class_path"),
    "seed": (lambda logs: {"seed": 1}, "seed_everything 0, not 1"),
    "split": (lambda logs: {"data": small_data(logs, task_seed=1)}, "task split is another"),
    "content": (lambda logs: {"data": small_data(logs, steps=4800)}, "not those it was trained on"),
    "tasks": (lambda _: {"data": small_data(collect("point-robot", task_count=11, episodes=1))}, "other tasks"),
    "sizes": (lambda _: {"data": small_data(write_logs("logs", tasks=11))}, r"sizes \(2, 2\), and the data \(3, 2\)"),
}


@pytest.mark.parametrize(("change", "message"), MISFITS.values(), ids=MISFITS)
def test_a_checkpoint_of_another_run_is_refused(dataset, change, message):
    fit(dataset, steps=2)
    before = snapshot("run")
    with pytest.raises(InputError, match=f"last.ckpt: .*{message}"):
        fit(dataset, ckpt_path=LAST, **change(dataset))
    assert snapshot("run") == before


def flip_a_weight(path):
    content = bytearray(path.read_bytes())
    content[content.index(load("run")["state_dict"]["learner.actor.layers.0.weight"].numpy().tobytes())] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged"),
        (flip_a_weight, "damaged"),
        (lambda path: torch.save({"lit_metarl": Crash(1)}, path), "more than tensors"),
        (lambda path: torch.save({"state_dict": {}}, path), "not a lit_metarl checkpoint"),
        (lambda path: torch.save({"lit_metarl": {"format_version": 99}}, path), "Upgrade"),
    ],
)
def test_a_damaged_checkpoint_is_refused(dataset, damage, message):
    fit(dataset, steps=2)
    damage(LAST)
    with pytest.raises(InputError, match=f"last.ckpt: .*{message}"):
        fit(dataset, ckpt_path=LAST)


def test_monitoring_the_step_keeps_the_latest(dataset):
    fit(dataset, steps=6, checkpoints=Checkpoints(monitor="step"))
    assert (load("run", "best")["global_step"], load("run", "best")["best_by"]) == (6, "max of step")
