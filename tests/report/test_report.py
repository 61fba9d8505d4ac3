import csv
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from playwright.sync_api import sync_playwright
from scipy import stats

from lit_metarl import InputError
from lit_metarl.callbacks import Evaluation, resume_point
from lit_metarl.cli import main
from lit_metarl.envs import Grid5x5, Semicircle
from lit_metarl.report.chapters import _references
from lit_metarl.report.groups import sections
from lit_metarl.report.runs import read_run
from lit_metarl.report.scores import finals, learning_curves
from lit_metarl.workflows import report
from lit_metarl.workflows.reporting import _blind_return
from lit_metarl.workflows.scripted import best_blind_return
from tests.support import METHODS, Crash, fit, small_data, write_logs

METRIC = "offline/test/return"
HOSTILE = "<img src=x onerror=alert(1)> $\\frac{ & 100% _é|=1"


@pytest.fixture(scope="session")
def six_runs(made_once, dataset):
    def make(root):
        for name, seed in ((name, seed) for name in ("focal", "csro") for seed in range(3)):
            trainer = fit(dataset, root / name / str(seed), model=METHODS[name](), seed=seed)
            trainer.test(trainer.model, datamodule=trainer.datamodule, ckpt_path="best", verbose=False)

    return made_once("six runs", make)


@pytest.fixture
def runs(six_runs):
    return Path(shutil.copytree(six_runs, "runs"))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def table(name):
    (path,) = Path("out/tables").glob(f"*{name}.csv")
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def per_task(folder):
    tested = (json.loads(path.read_text()) for path in sorted(folder.glob("*/test.json")))
    return np.array([[task["offline/return"] for task in own["tasks"]] for own in tested])


def section_of(root):
    (section,) = sections([read_run(path.parent) for path in sorted(root.rglob("metrics.csv"))])
    return section


def outline(section):
    return {group.label: [run.seed for run in group.runs] for group in section.groups}


def test_two_methods_and_three_seeds_in_a_browser(runs):
    main(["report", str(runs), "--out", "out"])
    focal, csro = per_task(runs / "focal"), per_task(runs / "csro")
    rows = {row["group"]: row for row in table("offline-test-return-scores")}
    for name, scores in {"FOCAL": focal, "CSRO": csro}.items():
        assert rows[name]["runs"] == "3"
        assert float(rows[name]["mean"]) == pytest.approx(scores.mean())
        assert float(rows[name]["IQM"]) == pytest.approx(stats.trim_mean(scores, 0.25, axis=None))
        ends = [float(rows[name][f"mean of whole runs {end}"]) for end in ("low", "high")]
        assert ends == pytest.approx([scores.mean(axis=1).min(), scores.mean(axis=1).max()])
    (pair,) = table("offline-test-return-improvement")
    chance = stats.mannwhitneyu(*((focal, csro) if pair["group"] == "FOCAL" else (csro, focal))).statistic.mean() / 9
    assert float(pair["probability"]) == pytest.approx(chance)

    # Logs take no environment steps, so there is no curve against those.
    kinds = ["step", "seconds", "estimates", "episodes", "steps", "tasks"]
    names = [f"{protocol}-test-return-{kind}" for protocol in ("offline", "online") for kind in kinds]
    names += ["latents-focal", "latents-csro"]
    expected = {f"sparse-point-robot-{name}.{kind}" for name in names for kind in ("pdf", "png")}
    assert {path.name for path in Path("out/figures").iterdir()} == expected
    assert len(list(Path("out/tables").glob("*.tex"))) == len(list(Path("out/tables").glob("*.md"))) == 8

    text, widths = opened(shutil.move("out/index.html", "alone.html"))
    assert len(widths) == len(names)
    assert min(widths) > 600
    assert f"{focal.mean():.3f}"[:4] in text


def opened(path):
    """The page's text and its pictures' widths. It must ask for nothing, and complain of nothing."""
    if (program := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("Chromium is not on PATH")
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        page, noticed = playwright.chromium.launch(executable_path=program, args=quiet).new_page(), []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happened: noticed.append(happened))
        page.on("request", lambda request: request.url.startswith("data:") or noticed.append(request.url))
        page.goto(address := Path(path).absolute().as_uri())
        assert noticed == [address]
        return page.inner_text("body"), page.evaluate("[...document.images].map(image => image.naturalWidth)")


def test_names_and_values_stay_text_and_a_second_report_replaces_the_first(runs):
    (runs / "focal/0").rename(folder := runs / HOSTILE)
    edit(folder / "config.yaml", "initialisation: fan_out", f"initialisation: {json.dumps(HOSTILE)}")
    edit(folder / "config.yaml", "seed_everything: 0", "seed_everything: 0\nnote: '=cmd()'")
    report([folder, runs / "focal/1"], "out", metrics=["offline/test/trial_return"])
    text, _ = opened("out/index.html")
    assert str(folder) in text
    assert f"initialisation={HOSTILE}" in text
    assert "'=cmd()" in {row["setting"]: row.values() for row in table("settings")}["note"]

    Path("out/figures/mine.png").touch()
    report(runs / "csro/0", "out", metrics=["loss/encoder"])
    assert {path.stem.rpartition("-")[2] for path in Path("out/figures").iterdir()} == {
        *("mine", "step", "seconds", "estimates", "csro")
    }


def test_groups_are_labelled_by_what_differs_and_bookkeeping_parts_none(runs):
    edit(runs / "focal/2/config.yaml", "encoder_loss_weight: 10.0", "encoder_loss_weight: 3.0")
    edit(runs / "csro/1/config.yaml", "log_every_n_steps: 2", "log_every_n_steps: 7")
    edit(runs / "csro/2/config.yaml", "data_dir: ", "data_dir: /moved")
    section = section_of(runs)
    weights = [("FOCAL, encoder_loss_weight=3.0", [2]), ("FOCAL, encoder_loss_weight=10.0", [0, 1])]
    assert list(outline(section).items()) == [("CSRO", [0, 1, 2]), *weights]
    assert section.flags == []


@pytest.mark.parametrize("condition", ["task split", "dataset", "code", "trials", "family settings"])
def test_runs_that_are_not_alike_are_flagged_and_not_pooled(runs, condition):
    odd = runs / "focal/2"
    checkpoint = torch.load(odd / "checkpoints/last.ckpt")
    record = checkpoint["lit_metarl"]
    {
        "task split": lambda: record["split"]["test"].append(record["split"]["train"].pop()),
        "dataset": lambda: record.update(fingerprint="other"),
        "code": lambda: edit(odd / "config.yaml", "with lit-metarl ", "with lit-metarl 9"),
        "trials": lambda: edit(odd / "test.json", '"greedy": true', '"greedy": false'),
        "family settings": lambda: edit(odd / "test.json", '"horizon": 20', '"horizon": 3'),
    }[condition]()
    torch.save(checkpoint, odd / "checkpoints/last.ckpt")
    section = section_of(runs)
    assert sorted(outline(section).values()) == [[0, 1], [0, 1, 2], [2]]
    (flag,) = section.flags
    assert f"differ in their {condition}" in flag


def test_a_copy_is_counted_once_and_a_run_without_checkpoints_stands_apart(runs):
    shutil.copytree(runs / "csro/0", runs / "csro/copy")
    shutil.rmtree(runs / "focal/2/checkpoints")
    section = section_of(runs)
    assert sorted(outline(section).values()) == [[0, 1], [0, 1, 2], [2]]
    assert ["unknown: runs/focal/2" in section.flags[0], "same settings and seed" in section.flags[1]] == [True, True]


def test_unfinished_resumed_and_extended_runs(runs, dataset):
    with pytest.raises(ZeroDivisionError):
        fit(dataset, runs / "focal/3", seed=3, extra=[Crash(7)])
    group = section_of(runs).groups[1]
    steps, values = learning_curves(group, METRIC, "step")
    assert steps.tolist() == [0, 4, 8, 12]
    assert np.isfinite(values).sum(axis=0).tolist() == [4, 4, 3, 3]
    np.testing.assert_array_equal(finals(group, METRIC).scores, per_task(runs / "focal"))
    assert "Unfinished: runs/focal/3" in report(runs / "focal/3", "out", metrics=[METRIC]).flags[0]
    assert table("scores")[0]["from"] == "last evaluation, unfinished"

    # Without its test.json, none of its group is scored by one.
    fit(dataset, runs / "focal/3", seed=3, ckpt_path=resume_point(runs / "focal/3"))
    scored = finals(section_of(runs).groups[1], METRIC)
    assert (scored.source, scored.scores.shape) == ("last evaluation", (4, 1))

    edit(runs / "focal/0/test.json", '"step": ', '"step": 1')
    run = read_run(runs / "focal/0")
    assert run.tested is None
    assert "out of date" in run.notes[0]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text.replace(b"\n4,", b"\n4,x,"), r"line 4: damaged, as it has \d+ cells"),
        (lambda text: text.replace(b"\n4,0,", b"\n4,many,"), "line 4: damaged.*many"),
        (lambda text: text.replace(b"\n4,", b"\n1,"), "line 4: .*step does not follow"),
        (lambda text: text.replace(b"step,", b"update,", 1), "begins with step,env_steps,seconds"),
        (lambda text: b"\xff\x00" + text, "damaged"),
        (lambda text: b"", "damaged"),
        (lambda text: text.partition(b"\n")[0] + b"\n", "logged nothing yet"),
    ],
)
def test_a_damaged_log_is_named(runs, spoil, message):
    path = runs / "focal/0/metrics.csv"
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        read_run(path.parent)


def test_files_as_people_save_them_and_a_line_that_a_kill_cut(runs):
    clean = read_run(folder := runs / "focal/0")
    for path in (folder / name for name in ("metrics.csv", "config.yaml", "test.json")):
        path.write_text(path.read_text() + "14,0,1" * (path.suffix == ".csv"), encoding="utf-8-sig", newline="\r\n")
    saved = read_run(folder)
    np.testing.assert_equal(vars(saved), vars(clean))


def test_the_other_runs_are_still_reported(runs, capsys):
    for name in (
        "focal/0/metrics.csv",
        "focal/1/test.json",
        "focal/2/checkpoints/last.ckpt",
        "focal/1/latents/step-12.npz",
    ):
        (runs / name).write_text("{\n")
    (runs / "empty").mkdir()
    (runs / "notes.txt").touch()
    with pytest.raises(SystemExit, match="2"):
        main(["report", *map(str, runs.iterdir()), "absent", "--out", "out", "--metrics", "loss/encoder"])
    said = capsys.readouterr().err
    for part in ("empty: not a run", "absent: no such", "0/metrics.csv", "1/test.json", "2/checkpoints", "step-12.npz"):
        assert part in said
        assert part in Path("out/index.html").read_text()
    assert "notes.txt" not in said
    assert len(table("list")) == 5


def test_what_stops_a_report(runs):
    Path("site").mkdir()
    Path("site/index.html").write_text("mine")
    for arguments, settings, message in [
        (("site", "out"), {}, "not a run"),
        ((runs, "site"), {}, "would overwrite"),
        ((runs, "out"), {"metrics": ["offline/test/retrun"]}, "Did you mean 'offline/test/return'"),
    ]:
        with pytest.raises(InputError, match=message):
            report(*arguments, **settings)
    assert not Path("out").exists()


def test_without_a_simulator_the_lower_loss_wins():
    for seed, steps in enumerate([4, 8]):
        fit(None, f"runs/{seed}", data=small_data(write_logs(f"{seed}/logs")), steps=steps, evaluation=Evaluation())
    report("runs", "out")
    errors = {row["group"]: float(row["mean"]) for row in table("loss-test-action_error-scores")}
    (pair,) = table("improvement")
    assert (pair["group"], pair["probability"]) == (min(errors, key=errors.get), "1.0")


def test_the_reference_lines(runs, trained):
    section = section_of(runs)
    scored = [finals(group, METRIC) for group in section.groups]
    oracle, blind = _references(section, METRIC, scored, _blind_return)
    assert oracle.value == pytest.approx(scored[0].runs[0].tested["metrics"]["offline/test/oracle_return"])
    assert (blind.label, 0 < blind.value < oracle.value) == ("task-blind, scripted", True)

    (section,) = sections([read_run(trained(name)) for name in ("task-blind", "rl2", "sac")])
    assert list(outline(section)) == ["RL2", "SAC (oracle)", "TaskBlind"]
    scored = [finals(group, "online/test/return") for group in section.groups]
    assert _references(section, METRIC, scored, _blind_return)[-1].value == scored[2].scores.item()
    section.groups[2].traits["task split"] = "Z"
    assert "trained" not in str(_references(section, METRIC, scored, _blind_return))


def test_the_scripted_task_blind_returns():
    # It is on one of the 21 goals from its second step on.
    grid = Grid5x5()
    assert best_blind_return(grid, grid.task_list().float()) == pytest.approx(-1.5 + 1.1 * 14 / 21)
    # Wherever it is between two opposite goals, it is 1 from them on average.
    assert best_blind_return(Semicircle(), torch.tensor([[1.0, 0], [-1, 0]])) == pytest.approx(-20)


def test_runs_without_scores_stay_in_their_group_and_the_remedy_works(dataset):
    for seed in range(3):
        fit(dataset, f"my runs/{seed}", seed=seed, steps=2, evaluation=Evaluation(interval=None, repeats=1))
    for seed in range(2):
        main(["test", "--ckpt_path", f"my runs/{seed}/checkpoints/last.ckpt"])
    (flag,) = report("my runs", "out", metrics=["loss/encoder"]).flags
    assert flag.startswith("Not tested: my runs/2.")
    main(shlex.split(flag.partition(": lit-metarl ")[2]))
    (group,) = section_of(Path("my runs")).groups
    assert finals(group, METRIC).scores.shape == (3, 2)


def test_runs_that_lost_a_file_or_were_tested_at_another_checkpoint_are_named(runs):
    (runs / "csro/0/metrics.csv").unlink()
    (runs / "csro/1/config.yaml").unlink()
    edit(runs / "focal/0/test.json", "max of offline/val/return", "its step")
    written = report(runs, "out", metrics=["loss/encoder"])
    assert [problem.partition(":")[0] for problem in written.problems] == ["runs/csro/0", "runs/csro/1"]
    groups = {row["folder"]: row["group"] for row in table("list")}
    assert groups["runs/focal/1"] == groups["runs/focal/2"] == "FOCAL, tested at=the max of offline/val/return"
    assert groups["runs/focal/0"].startswith("FOCAL, tested at=update ")
