import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import yaml
from tensorboard.summary.writer.record_writer import RecordWriter

from lit_metarl.cli import main
from tests.pages import blocks
from tests.processes import command, warm_command
from tests.support import ROOT, assert_same_run, fit, load, snapshot, write_config, write_logs

LAST = "run/checkpoints/last.ckpt"
FIT = ["fit", "--config", "config.yaml", "--trainer.default_root_dir", "run"]


@pytest.fixture(autouse=True)
def config(dataset, own_surroundings):
    return write_config("config.yaml", dataset)


def refusal(capsys, *arguments):
    before = snapshot("run")
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert snapshot("run") == before
    return capsys.readouterr().err.splitlines()[-1]


def test_the_command_line_python_and_a_saved_config_make_the_same_run(dataset):
    main(FIT)
    fit(dataset, "python")
    main(["fit", "--config", "python/config.yaml"])
    assert_same_run("run", "python")
    assert_same_run("run", "runs/0")


def test_a_checkpoint_needs_nothing_else_from_any_directory(dataset, monkeypatch, capsys):
    shutil.copytree(dataset, "données [1]: #a")
    main([*FIT, "--data.data_dir", "données [1]: #a", "--trainer.max_steps", "8"])
    run = Path("run").rename("moved::[a] é").absolute()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    main(["fit", "--ckpt_path", f"{run}/checkpoints/last.ckpt", "--trainer.max_steps", "1.2e1"])
    main(["validate", "--ckpt_path", "last", "--trainer.default_root_dir", str(run)])
    main(["test", "--ckpt_path", f"{run}/checkpoints/best.ckpt"])
    assert not list(Path().iterdir())
    assert load(run)["global_step"] == 12
    report = json.loads((run / "test.json").read_text())
    assert (report["chosen_by"], report["evaluation"]["repeats"]) == ("max of offline/val/return", 2)
    assert [task["task"] for task in report["tasks"]] == load(run)["lit_metarl"]["split"]["test"]
    assert json.loads((run / "validate.json").read_text())["chosen_by"] == "last update"
    assert "offline/test/oracle_return" in capsys.readouterr().out


def test_a_flag_beats_a_config_which_beats_a_checkpoint():
    main([*FIT, "--trainer.max_steps", "2"])
    Path("more.yaml").write_text("trainer: {max_steps: 9}\nmodel: {init_args: {encoder_learning_rate: 0.5}}")
    main(["fit", "--trainer.max_steps", "3", "--ckpt_path", LAST, "--config", "more.yaml"])
    assert load("run")["global_step"] == 3
    assert load("run")["optimizer_states"][0]["param_groups"][0]["lr"] == 0.5
    assert yaml.safe_load(Path("run/config.yaml").read_text())["evaluation"]["repeats"] == 2


def test_parts_from_outside_the_package():
    parts = ["--model.encoder", "tests.support.MaxEncoder", "--model.encoder_loss", "tests.support.SpreadLoss"]
    main([*FIT, *parts, "--model.encoder.latent_size", "5"])
    main(["test", "--ckpt_path", LAST])
    assert load("run")["state_dict"]["encoder.network.1.weight"].shape == (5, 5)


def test_the_same_command_finds_the_run_finished_and_another_is_refused(capsys):
    main(FIT)
    before = snapshot(".")
    main(FIT)
    assert snapshot(".") == before
    assert "finished at update 12" in capsys.readouterr().out
    assert "whose model.learner.discount is 0.99 and not 0.5" in refusal(capsys, *FIT, "--model.learner.discount=0.5")
    assert "seed_everything 0, not 1" in refusal(capsys, *FIT, "--seed_everything", "1")
    assert "task split" in refusal(capsys, "test", "--ckpt_path", LAST, "--data.test_tasks", "[0, 1, 2]")


def test_a_branch_continues_under_the_same_command_and_no_other(capsys):
    main([*FIT, "--checkpoints.interval", "2", "--trainer.max_steps", "4"])
    branch = ["fit", "--ckpt_path", "run/checkpoints/step-2.ckpt", "--trainer.default_root_dir", "branch"]
    main(branch)
    main([*branch, "--trainer.max_steps", "6"])
    assert load("branch")["global_step"] == 6
    other = ["fit", "--ckpt_path", "branch/checkpoints/last.ckpt", "--trainer.default_root_dir", "run"]
    assert "holds another run" in refusal(capsys, *other)


MISTAKES = {
    "FIT --seed_everything=-1": "seed_everything is -1",
    "FIT --trainer.gradient_clip_val 1": "trainer: Automatic gradient clipping",
    "FIT --trainer.default_root_dir config.yaml": "is a file",
    "FIT --data.train_tasks 1.0": "train_tasks is 1.0",
    "fti": "Did you mean 'fit'?",
    "fit": "fit needs a method",
    "fit --config focal/semicirle": "Did you mean 'focal/semicircle'?",
    "fit --config focal/semicircle": "data/semicircle: no such dataset folder",
    "fit --ckpt_path last --trainer.default_root_dir run": "last.ckpt: no such checkpoint",
    "fit --ckpt_path last": "needs a run",
    "test --config config.yaml": "needs trained weights",
    "test --ckpt_path config.yaml": "config.yaml: the checkpoint is damaged",
    "FIT --trainer.max_step 3": "no key 'trainer.max_step'. Did you mean 'trainer.max_steps'?",
    "FIT --model.learner.discont 1": "Did you mean 'model.learner.discount'?",
    "FIT --data.datadir x": "Did you mean 'data.data_dir'?",
    "FIT --model.learner.mode pr": "model.learner.mode cannot be 'pr'. Choose from: none, policy, value.",
    "FIT --print_confg": "Did you mean 'print_config'?",
    "FIT --trainer.logger CSVLogger": "trainer.logger: the following arguments are required: save_dir",
    "FIT --model.learner.discount 3": "discount is 3.0, which is out of range",
    "FIT --model.encoder my.Encoder": "model.encoder: No module named 'my'",
    "FIT --data.family semicirle": "Did you mean 'semicircle'?",
    "FIT --data.steps 6e5": "no file matches steps 600000. Choose from the steps that exist: 0, 2400, 4800",
    "FIT --trainer.precision 16-true": "trainer.precision cannot be",
    "FIT --trainer.strategy dpp": "invalid strategy name",
    "collect": "collect needs a family",
    "collect --family semicircle --episode 3": "Did you mean 'episodes'?",
    "collect --family semicircle --qualities [expret]": "Did you mean 'expert'?",
    "inspect nowhere": "nowhere: no such dataset folder",
}


@pytest.mark.parametrize(("line", "message"), MISTAKES.items(), ids=MISTAKES)
def test_mistakes_get_one_line_and_leave_nothing(capsys, line, message):
    assert message in refusal(capsys, *line.replace("FIT", " ".join(FIT)).split())
    assert {path.name for path in Path().iterdir()} <= {"config.yaml", "cache"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("evalution: {interval: 3}", "Did you mean 'evaluation.interval'?"),
        ("trainer: {max_step: 3}", "no key 'trainer.max_step'. Did you mean 'trainer.max_steps'?"),
        ("trainer: {max_steps: 3, max_epochs: many}", "trainer.max_epochs: Expected a int"),
        ("model: {init_args: {learner: {init_args: {discont: 1}}}}", "Did you mean 'model.learner.discount'?"),
        ("trainer: {callbacks: [{init_args: {verbos: 1}, class_path: Timer}]}", "mean 'trainer.callbacks.verbose'?"),
    ],
    ids=range(5),
)
def test_a_mistake_in_a_config_is_traced_to_its_key(capsys, text, message):
    Path("more.yaml").write_text(text)
    assert message in refusal(capsys, *FIT, "--config", "more.yaml")


def test_a_batch_that_the_ranks_cannot_share():
    done = warm_command(*FIT, "--data.tasks_per_batch", 3, "--trainer.strategy", "ddp", "--trainer.devices", 2)
    assert done.returncode == 2
    assert "tasks_per_batch is 3, which 2 devices cannot share" in done.stderr
    assert "Traceback" not in done.stderr
    assert not Path("run").exists()


@pytest.mark.parametrize(
    "line",
    [
        "--help",
        "collect --help",
        "collect --config collect/semicircle --out logs",
        "inspect logs",
        "fit --config focal/nothing",
        "fit --config focal/semicircle --data.data_dir nowhere",
        "test --ckpt_path nothing.ckpt",
        "fit --help",
        "fit --config rl2/grid-5x5 --model.learner.discont 1",
        "fit --config rl2 --data.family grid-5x5 --model.learner.discount 3",
        "fit --config pearl/point-robot --trainer.max_steps many",
    ],
)
def test_what_needs_no_torch_does_not_load_it(line):
    write_logs("logs")
    program = "import atexit, sys, lit_metarl.cli; atexit.register(lambda: print('torch' in sys.modules))"
    program += "; lit_metarl.cli.main()"
    done = subprocess.run([sys.executable, "-c", program, *line.split()], capture_output=True, text=True, check=False)
    assert done.stdout.splitlines()[-1] == "False"
    assert "Traceback" not in done.stderr


def test_a_wheel_holds_every_module_and_runs_with_shipped_names():
    source = Path("source")
    for name in ("lit_metarl", "configs"):
        shutil.copytree(ROOT / name, source / name)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    install = ["install", "--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", "site", "./source"]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    for pattern, original, installed in (
        ("*.py", "lit_metarl", "lit_metarl"),
        ("*.html", "lit_metarl", "lit_metarl"),
        ("*.csv", "configs", "lit_metarl/configs"),
        ("*.yaml", "configs", "lit_metarl/configs"),
    ):
        for path in (source / original).rglob(pattern):
            assert Path("site", installed, path.relative_to(source / original)).is_file()
    shutil.rmtree(source)
    done = command(
        "collect",
        "--config",
        "collect/point-robot-wind",
        "--episodes",
        1,
        PYTHONPATH=os.fspath(Path("site").absolute()),
    )
    assert done.returncode == 0, done.stderr
    assert len(list(Path("data/point-robot-wind").glob("goal_idx*"))) == 50


def test_the_python_in_the_docs_runs(monkeypatch):
    shutil.copytree(ROOT / "data/sample", "data/sample")
    exec(next(block.text for block in blocks(ROOT / "docs/runs.md") if block.language == "python"), {})
    assert "offline/test/return" in json.loads(Path("runs/mine/test.json").read_text())["metrics"]
    (encoder,) = (block for block in blocks(ROOT / "docs/guides/own-method.md") if block.file == "mine.py")
    Path(encoder.file).write_text(encoder.text)
    monkeypatch.syspath_prepend(Path.cwd())
    main(
        [
            *FIT,
            "--config",
            "focal/sparse-point-robot",
            "--data.data_dir",
            "data/sample",
            "--model.encoder",
            "mine.MaxEncoder",
            "--trainer.max_steps",
            "2",
        ]
    )
    assert "encoder.layer.weight" in load("run")["state_dict"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("name", ["checkpoints/.last.ckpt", ".metrics.csv", ".config.yaml"])
def test_a_full_disk_is_named_and_spoils_nothing(dataset, capsys, name):
    fit = ["fit", "--config", write_config("config.yaml", dataset, steps=4), "--trainer.default_root_dir", "run"]
    main(fit)
    saved = snapshot("run/checkpoints")
    Path(f"run/{name}.partial").symlink_to("/dev/full")
    with pytest.raises(SystemExit, match="1"):
        main([*fit, "--trainer.max_steps", "6"])
    assert f"{Path(name).name[1:]}: The disk is full" in capsys.readouterr().err
    assert snapshot("run/checkpoints") == saved
    main([*fit, "--trainer.max_steps", "6"])
    assert load("run")["global_step"] == 6


def test_a_disk_that_fills_under_tensorboard_gets_one_line_too(monkeypatch, capsys):
    def write(writer, event):
        if Path("run/checkpoints/step-4.ckpt").exists():
            raise OSError(errno.ENOSPC, "No space left on device")
        write_event(writer, event)

    write_event, on_interrupt = RecordWriter.write, signal.getsignal(signal.SIGINT)
    with monkeypatch.context() as patch:
        patch.setattr(RecordWriter, "write", write)
        patch.setattr(threading, "excepthook", threading.excepthook)  # The command sets its own.
        patch.setattr(sys, "argv", ["lit-metarl", *FIT, "--checkpoints.interval=4"])
        with pytest.raises(SystemExit, match="1"):
            main()
    errors = capsys.readouterr().err
    assert errors.splitlines()[-1].startswith("error: The disk is full")
    assert "Traceback" not in errors
    assert signal.getsignal(signal.SIGINT) == on_interrupt
    assert load("run")["global_step"] == 4
    main(FIT)
    assert load("run")["global_step"] == 12
