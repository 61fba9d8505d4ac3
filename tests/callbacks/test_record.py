"""A run offers a trained agent, and its record says what happened."""

import csv
import json
import shutil
from pathlib import Path

import pytest
import torch
from pytorch_lightning import Callback
from pytorch_lightning.callbacks import WeightAveraging

from lit_metarl import InputError, load_agent
from lit_metarl.callbacks import Evaluation, resume_point
from lit_metarl.cli import main
from lit_metarl.core.storage.checkpoint import RECORD, chosen_checkpoint
from lit_metarl.report.groups import sections
from lit_metarl.report.metrics import read_rows
from lit_metarl.report.runs import read_run
from tests.support import METHODS, Crash, assert_same_run, fit, load, metric_rows, small_focal, snapshot, write_config

BEST, LAST = Path("run/checkpoints/best.ckpt"), Path("run/checkpoints/last.ckpt")


class StopEarly(Callback):
    def on_train_batch_end(self, trainer, *_):
        trainer.should_stop = trainer.global_step == 3


def test_a_run_that_stops_early_is_scored_where_it_stops(dataset):
    fit(dataset, extra=[StopEarly()])
    assert load("run", "best")["global_step"] == 3
    assert [row["step"] for row in metric_rows("run") if row["offline/val/return"]] == ["0", "3"]


def test_training_on_without_evaluation_leaves_no_stale_best(dataset):
    fit(dataset, steps=3)
    fit(dataset, steps=7, ckpt_path=LAST, evaluation=Evaluation(interval=None))
    assert load("run", "best")["global_step"] == 7
    assert load("run", "step-3")["best_by"] == "max of offline/val/return"


def test_a_policy_that_has_not_learned_is_not_offered(dataset):
    with pytest.raises(ZeroDivisionError):
        fit(dataset, model=small_focal(pretraining_updates=8), extra=[Crash(6)])
    assert not BEST.exists()
    with pytest.raises(InputError, match="policy has had no update"):
        load_agent("run")


@pytest.mark.parametrize("name", ["borel", "corro", "stepwise unicorn"])
def test_a_run_within_its_pretraining_trains_a_policy_and_can_still_be_extended_exactly(dataset, name):
    fit(dataset, model=METHODS[name](), steps=4, evaluation=Evaluation(interval=None))
    assert load("run", "best")[RECORD]["policy_updates"] == 4
    assert metric_rows("run")[-1]["loss/critics"]
    fit(dataset, model=METHODS[name](), steps=8, ckpt_path=LAST, evaluation=Evaluation(interval=None))
    fit(dataset, "whole", model=METHODS[name](), steps=8, evaluation=Evaluation(interval=None))
    torch.testing.assert_close(load("run")["state_dict"], load("whole")["state_dict"], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("change", "chosen"),
    [({}, BEST), ({"global_step": 0}, LAST), ({"best_by": "min of loss/val/action_error"}, LAST)],
    ids=["sound", "untrained", "by a loss"],
)
def test_an_earlier_releases_best_is_taken_only_if_it_deserves_it(change, chosen):
    LAST.parent.mkdir(parents=True)
    shutil.copy(Path(__file__).parents[1] / "compatibility/0.3/unicorn/last.ckpt", LAST)
    torch.save(load("run") | change, BEST)
    assert chosen_checkpoint("run") == chosen


def test_a_run_without_its_checkpoints_is_not_overwritten(dataset):
    fit(dataset, steps=2)
    shutil.rmtree(LAST.parent)
    before = snapshot("run")
    with pytest.raises(InputError, match="metrics of another run"):
        fit(dataset, seed=1)
    assert snapshot("run") == before


def test_a_longer_run_is_not_taken_for_a_shorter_one(dataset):
    fit(dataset, steps=3)
    with pytest.raises(InputError, match="number of updates is 3 and not 2"):
        fit(dataset, steps=2, ckpt_path=resume_point("run"))


def test_scores_under_other_settings_never_replace_the_runs_own(dataset, capsys):
    def tested(*flags):
        main(["test", "--ckpt_path", str(LAST), *flags])
        return Path(capsys.readouterr().out.split()[-1]).name

    fit(dataset, steps=1)
    assert [tested("--evaluation.episodes=1"), tested()] == ["test.json"] * 2
    own = Path("run/test.json").read_text()
    assert json.loads(own)["differs_from_run"] == {}
    assert tested("--evaluation.greedy=false") != "test.json"
    assert Path("run/test.json").read_text() == own
    others = [json.loads(path.read_text())["differs_from_run"] for path in Path("run").glob("test-*.json")]
    assert sorted(map(str, others)) == ["{'evaluation.episodes': 1}", "{'evaluation.greedy': False}"]


def test_scores_of_other_weights_and_files_of_ones_own_are_kept(dataset):
    fit(dataset, steps=6)
    Path("run/test.json").write_text('{"mine": 1}')
    shutil.copy("run/checkpoints/step-5.ckpt", "run/checkpoints/theirs.ckpt")
    for name in ("last", "last", "theirs"):
        main(["test", "--ckpt_path", f"run/checkpoints/{name}.ckpt"])
    assert sorted(json.loads(path.read_text()).get("step", 0) for path in Path("run").glob("test*.json")) == [0, 5, 6]
    run = read_run(Path("run"))
    assert run.tested is None
    assert "theirs.ckpt, which this run did not write" in run.notes[0]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--trainer.max_steps=3", "--trainer.enable_checkpointing=false"], "would be left behind"),
        (["--checkpoints.monitor=step"], "whose checkpoints.monitor is None"),
        (["--trainer.callbacks+=WeightAveraging"], "whose trainer.callbacks is None"),
    ],
    ids=range(3),
)
def test_a_finished_run_is_not_passed_off_as_one_with_other_settings(dataset, flags, message, capsys):
    command = ["fit", "--config", write_config("own.yaml", dataset, steps=2), "--trainer.default_root_dir=run"]
    main(command)
    with pytest.raises(SystemExit, match="2"):
        main([*command, *flags])
    assert message in capsys.readouterr().err


def test_the_same_command_goes_on_with_an_earlier_releases_run():
    stored = Path(__file__).parents[1] / "compatibility"
    LAST.parent.mkdir(parents=True)
    shutil.copy(stored / "0.3/unicorn/last.ckpt", LAST)
    flags = [f"--data.data_dir={stored}/0.1/dataset", "--trainer.max_steps=5", "--trainer.default_root_dir=run"]
    main(["fit", "--config", str(stored / "0.3/unicorn/config.yaml"), *flags])
    assert [change for change in load("run")[RECORD]["changes"] if change.startswith(("data.", "model."))] == []


def test_a_branch_without_its_buffer_says_so():
    fit(None, model=METHODS["sac per task"](), steps=6)
    with pytest.warns(UserWarning, match="holds the buffer"):
        fit(None, "branch", model=METHODS["sac per task"](), steps=6, ckpt_path="run/checkpoints/step-5.ckpt")
    assert read_run(Path("branch")).changes == ["its buffer was emptied at update 5"]


def test_only_runs_that_differ_by_their_seed_are_pooled(dataset):
    for seed in (0, 1):
        fit(dataset, str(seed), seed=seed, steps=2)
    fit(dataset, "2", seed=2, steps=2, evaluation=Evaluation(repeats=2, episodes=2, splits=["train", "test"]))
    fit(dataset, "3", seed=3, steps=1, model=small_focal(encoder_learning_rate=0.5))
    fit(dataset, "3", seed=3, steps=2, ckpt_path="3/checkpoints/last.ckpt")
    assert "# Changed: model.encoder_learning_rate was 0.5 until update 1\n" in Path("3/config.yaml").read_text()
    (section,) = sections([read_run(Path(str(seed))) for seed in range(4)])
    assert sorted([run.seed for run in group.runs] for group in section.groups) == [[0, 1], [2], [3]]
    shutil.rmtree("3/checkpoints")
    assert read_run(Path("3")).changes == ["model.encoder_learning_rate was 0.5 until update 1"]


class OwnValue(Callback):
    def on_train_batch_end(self, trainer, *_):
        self.log("own/value", float(trainer.global_step))


def test_a_users_own_values_join_the_row_of_their_update(dataset):
    fit(dataset, extra=[OwnValue()])
    rows = metric_rows("run")
    assert [row["step"] for row in rows] == [str(step) for step in range(0, 13, 2)]
    assert all(float(row["own/value"]) == int(row["step"]) and row["loss/critics"] for row in rows[1:])


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.rstrip().replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: "My run\n\n" + text.replace(",", "\t").replace("step\t", "Step\t", 1) + "\t\t\n",
    ],
    ids=["Windows", "German", "a title and tabs"],
)
def test_metrics_that_a_spreadsheet_saved_resume_as_before(trained, dataset, save):
    path = Path(shutil.copytree(trained("focal"), "run"), "metrics.csv")
    rows = list(csv.DictReader(path.read_text().splitlines()))
    path.write_bytes(save(path.read_text()).encode())
    assert read_rows(path) == [{name: cell for name, cell in row.items() if cell} for row in rows]
    for run in ("run", shutil.copytree(trained("focal"), "clean")):
        fit(dataset, run, steps=13, ckpt_path=resume_point(run))
    assert_same_run("run", "clean")


def test_averaged_weights_are_saved_whole_and_are_the_ones_scored(dataset):
    trainer = fit(dataset, steps=4, extra=[WeightAveraging()])
    stored = load("run")
    assert stored["state_dict"].keys() == trainer.model.state_dict().keys()
    name = "learner.actor.layers.0.weight"
    assert not torch.equal(stored["state_dict"][name], stored["current_model_state"][name])
    main(["validate", "--ckpt_path", str(LAST)])
    scored = json.loads(Path("run/validate.json").read_text())["metrics"]["offline/val/return"]
    assert float(metric_rows("run")[-1]["offline/val/return"]) == pytest.approx(scored, abs=1e-6)


@pytest.mark.parametrize(("command", "out", "file"), [("play", "a.gif", "a.gif"), ("export", "out", "out/prior.json")])
def test_play_and_export_keep_what_is_there(trained, command, out, file, capsys):
    Path("out").mkdir()
    Path(file).write_text("mine")
    with pytest.raises(SystemExit, match="2"):
        main([command, "--ckpt_path", str(trained("focal")), "--out", out])
    assert f"{file}: is already there" in capsys.readouterr().err
    assert Path(file).read_text() == "mine"
