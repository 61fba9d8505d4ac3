"""From a table to an agent, its estimate and its report, and what comes after training."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from tensordict import TensorDict

from lit_metarl import InputError, Memoryless, load_agent
from lit_metarl.cli import main
from lit_metarl.core.storage.checkpoint import RECORD, read_checkpoint
from lit_metarl.data import OfflineDataModule
from lit_metarl.evaluation.estimates import MOST_STRAYING, Estimator, verdict
from lit_metarl.workflows import report, score
from tests.tables import COLUMNS, building_rows, write_table

NAMES = ["=1+1", "<b>x</b>", *(f"B{index}" for index in range(8))]
QUIET = ["--plots.interval=null", "--evaluation.estimate_updates=20", "--trainer.enable_progress_bar=false"]


@pytest.fixture(scope="module")
def run(made_once):
    def train(out):
        out.mkdir()
        table = write_table(building_rows(NAMES, labels=True), out / "logs.csv")
        data = {"init_args": {"data_dir": str(table), "columns": COLUMNS, "test_tasks": NAMES[:2]}}
        (config := out / "logs.yaml").write_text(json.dumps({"data": data}))
        main(
            [
                "fit",
                "-c",
                "unicorn",
                "-c",
                str(config),
                "--trainer.max_steps=5",
                f"--trainer.default_root_dir={out}/run",
                *QUIET,
            ]
        )
        main(["test", f"--ckpt_path={out}/run/checkpoints/best.ckpt"])

    return made_once("buildings", train) / "run"


def test_test_estimates_each_named_task_beside_its_logs(run):
    tested = json.loads((run / "test.json").read_text())
    assert sorted(entry["name"] for entry in tested["tasks"]) == sorted(NAMES[:2])
    for entry in tested["tasks"]:
        rewards = [row[6] for row in building_rows(NAMES, labels=True) if row[0] == entry["name"]]
        assert entry["estimate/logged_return"] == pytest.approx(sum(rewards) / 3)
        assert entry["estimate/return_low"] < entry["estimate/return"] < entry["estimate/return_high"]


def test_the_agent_speaks_the_tables_terms(run):
    agent, rows = load_agent(run), building_rows(["new"], labels=True, seed=1)
    seen, actions, rewards = [row[3:5] for row in rows], [row[5] for row in rows], [row[6] for row in rows]
    agent.condition(seen[:-1], actions[:-1], rewards[:-1], seen[1:])
    latent, action = agent.latent, agent.act([20.5, "sun"])
    assert action in ("off", "low", "high")
    indoor, weather = zip(*seen, strict=True)
    before, after = ({"Weather": weather[part], "Indoor": indoor[part]} for part in (slice(-1), slice(1, None)))
    agent.condition(before, {"Heater": actions[:-1]}, rewards[:-1], after)
    assert (agent.latent == latent).all()
    assert agent.act({"Weather": "SUN", "indoor": 20.5, "Note": "-"}) == action
    for observation, message in [([20, "snow"], "only rain, sun"), ({"Indoor": 20}, "lacks Weather")]:
        with pytest.raises(InputError, match=message):
            agent.act(observation)


def test_a_report_keeps_names_as_text(run):
    written = report(run, "report")
    page = written.page.read_text()
    assert "&lt;b&gt;x&lt;/b&gt;" in page
    assert "<b>x</b>" not in page
    assert any("estimates" in flag for flag in written.flags)
    with next(Path("report/tables").glob("*per-task.csv")).open() as file:
        rows = list(csv.DictReader(file))
    assert {row["task"] for row in rows} == {"'=1+1", "<b>x</b>"}
    assert {"logged", "task-blind, estimated"} < rows[0].keys()
    tested = {entry["name"]: entry for entry in json.loads((run / "test.json").read_text())["tasks"]}["<b>x</b>"]
    (row,) = (row for row in rows if row["task"] == "<b>x</b>")
    low = next(value for key, value in row.items() if key.endswith("low"))
    assert float(low) == pytest.approx(tested["estimate/return_low"], rel=1e-3)


def test_later_logs_are_read_as_the_first_were(run, capsys):
    rows = [[*row[:4], "sun", *row[5:]] for row in building_rows(["B3", "[red]new"], labels=True, seed=2)]
    main(["score", f"--ckpt_path={run}", f"--data_dir={write_table(rows)}", "--out=later.json"])
    assert "[red]new" in capsys.readouterr().out
    tasks = json.loads(Path("later.json").read_text())["tasks"]
    trained = read_checkpoint(run / "checkpoints/best.ckpt")[RECORD]["seen"]
    assert {entry["name"]: entry["trained_on"] for entry in tasks} == {"B3": "named b3" in trained, "[red]new": False}
    with pytest.raises(InputError, match="is already there"):
        score(run, data_dir="logs.csv", out="later.json")
    with pytest.raises(InputError, match="row 2, column 'Weather': 'fog' is none of rain, sun"):
        score(run, data_dir=write_table([[*row[:4], "fog", *row[5:]] for row in rows]))


def test_a_new_run_starts_from_the_weights_and_holds_out_only_what_they_have_not_seen(run):
    old = Path(shutil.copytree(run, "old"))
    before = {path: path.read_bytes() for path in old.rglob("*") if path.is_file()}
    table = write_table(building_rows([*NAMES, *"uvwxyz"], days=4, labels=True))
    command = ["fit", "--start_from", "old", f"--data.data_dir={table}", "--trainer.default_root_dir=new"]
    frozen = ["--model.encoder_learning_rate=0", "--model.learner.learning_rate=0"]
    for _ in range(2):  # The second finds its run finished.
        main([*command, *frozen])
    first, second = (read_checkpoint(Path(folder, "checkpoints/best.ckpt")) for folder in ("old", "new"))
    assert all(
        torch.equal(second["state_dict"][name], own)
        for name, own in first["state_dict"].items()
        if "target" not in name
    )
    held_out = second[RECORD]["config"]["data"]["init_args"]
    assert not {f"named {name.lower()}" for name in held_out["test_tasks"] + held_out["val_tasks"]} & {
        *first[RECORD]["seen"]
    }
    assert before == {path: path.read_bytes() for path in old.rglob("*") if path.is_file()}
    with pytest.raises(SystemExit):
        main([*command[:-1], "--trainer.default_root_dir=old"])


def test_a_new_run_reads_one_more_building_as_its_weights_do(run):
    rows = building_rows(["new"], days=9, labels=True, seed=3)
    table = write_table([[*row[:5], row[5].replace("high", "low"), *row[6:]] for row in rows])
    main(["fit", f"--start_from={run}", f"--data.data_dir={table}", "--trainer.default_root_dir=new"])
    main(["test", "--ckpt_path=new/checkpoints/best.ckpt"])
    first, second = (read_checkpoint(folder / "checkpoints/best.ckpt")[RECORD] for folder in (run, Path("new")))
    assert second["schema"] == first["schema"]
    tested = json.loads(Path("new/test.json").read_text())
    assert (tested["held_out"], "estimate/test/blind_return" in tested["metrics"]) == (False, False)


def test_a_table_that_has_changed_its_meaning_is_not_tested(run, capsys):
    rows = [[*row[:5], row[5].replace("high", "max"), *row[6:]] for row in building_rows(NAMES, labels=True)]
    with pytest.raises(SystemExit):
        main(["test", f"--ckpt_path={run}/checkpoints/best.ckpt", f"--data.data_dir={write_table(rows)}"])
    assert "'max' is none of high, low, off" in capsys.readouterr().err


class Steady(Memoryless):
    def __init__(self, action):
        self.action = action

    def act(self, belief, observation, *, greedy, stream):
        return TensorDict({"action": torch.full((len(observation), 1), self.action)}, [len(observation)])


def test_an_estimate_is_near_the_true_return_and_says_when_the_agent_strays():
    """Each step moves by its action and pays the place times the task's number. The logs only ever push forward."""
    generator, rows = np.random.default_rng(0), []
    for task in range(1, 6):
        for episode in range(60):
            places = np.cumsum([0, *(pushes := generator.uniform(0, 1, 4))])
            rows += [[task, episode, places[at], pushes[at], task * places[at + 1], places[at + 1]] for at in range(4)]
    write_table(rows, header=["task", "episode", "observation", "action", "reward", "next_observation"])
    data = OfflineDataModule("logs.csv", action_bounds=[-1, 1], test_tasks=[2, 4], val_tasks=0)
    data.setup()
    estimator = Estimator(data, data.split["test"], Steady(0.0), 400)
    for push in (0.3, 0.7):
        estimates = estimator.estimate(Steady(push), 4, greedy=True)
        assert estimates.own.mean(dim=0).tolist() == pytest.approx([2 * 10 * push, 4 * 10 * push], rel=0.08)
        assert "strays" not in verdict(estimates.figures())
    backwards = estimator.estimate(Steady(-0.8), 4, greedy=True).figures()
    assert backwards["straying"] > MOST_STRAYING
    assert "strays too far" in verdict(backwards)


@pytest.mark.parametrize(
    ("lengths", "pay", "flagged"),
    [([6], lambda step: 10, True), ([6], lambda step: 60 * (step == 5), False), ([3, 9], lambda step: 10, False)],
    ids=["done at the limit", "paid at the limit", "cut off early"],
)
def test_an_estimate_lasts_as_long_as_the_logged_episodes(lengths, pay, flagged):
    draw = np.random.default_rng(0).uniform
    rows = [
        [task, episode, draw(), draw(), pay(step), *[step == length - 1] * flagged]
        for task in "abc"
        for episode, length in enumerate(lengths * 20)
        for step in range(length)
    ]
    write_table(rows, header=["task", "episode", "observation", "action", "reward", *["terminated"] * flagged])
    (data := OfflineDataModule("logs.csv", test_tasks="train", val_tasks=0)).setup()
    figures = Estimator(data, data.split["test"], Steady(0.0), 150).estimate(Steady(0.0), 4, greedy=True).figures()
    assert (figures["return"], figures["logged_return"]) == pytest.approx((60, 60), rel=0.1)
