from pathlib import Path

import numpy as np
import pytest

from lit_metarl.callbacks import Checkpoints, Evaluation
from lit_metarl.cli import main
from lit_metarl.report.metrics import read_columns
from lit_metarl.report.runs import read_run
from tests.support import METHODS, fit


@pytest.mark.parametrize(
    ("name", "command", "path"), [("focal", "test", "run"), ("pearl", "validate", "run/checkpoints")]
)
def test_the_curve_after_the_fact_is_the_one_that_fit_would_have_logged(dataset, trained, capsys, name, command, path):
    off = Evaluation(interval=None, repeats=2, episodes=2)
    fit(dataset, model=METHODS[name](), evaluation=off, checkpoints=Checkpoints(interval=4))
    Path("run/checkpoints/notes.txt").touch()
    main([command, "--ckpt_path", path])
    assert "online/" in capsys.readouterr().out
    assert not Path(f"run/{command}.json").exists()
    assert [path.name for path in Path("run/plots").iterdir()] == [f"{command}_curve.png"]

    curve, logged = read_columns(Path(f"run/{command}_curve.csv")), read_columns(trained(name) / "metrics.csv")
    assert curve["step"].tolist() == [4, 8, 12]
    assert (np.diff(curve.pop("seconds")) > 0).all()
    for column, values in curve.items():
        np.testing.assert_allclose(values, logged[column][np.isin(logged["step"], [4, 8, 12])], rtol=1e-4, atol=1e-5)
    metric = f"online/{'test' if command == 'test' else 'val'}/return"
    assert read_run(Path("run")).curve(metric)[1].tolist() == curve[metric].tolist()


def test_a_folder_without_checkpoints_is_refused(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["test", "--ckpt_path", "."])
    assert "holds no checkpoint" in capsys.readouterr().err


def test_such_a_curve_replaces_no_log_and_is_dropped_once_training_goes_on(dataset):
    fit(dataset, "logged")
    before = read_run(Path("logged")).curve("online/test/return")
    main(["test", "--ckpt_path", "logged", "--evaluation.episodes", "1"])
    np.testing.assert_array_equal(read_run(Path("logged")).curve("online/test/return"), before)

    fit(dataset, "quiet", steps=2, evaluation=Evaluation(interval=None))
    main(["test", "--ckpt_path", "quiet", "--evaluation.repeats", "1"])
    assert read_run(Path("quiet")).scored_with["evaluation"]["evaluation.repeats"] == 1
    fit(dataset, "quiet", steps=4, evaluation=Evaluation(interval=None), ckpt_path="last")
    run = read_run(Path("quiet"))
    assert (len(run.logs), "out of date" in run.notes[0]) == (1, True)
