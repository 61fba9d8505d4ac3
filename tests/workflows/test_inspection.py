import shutil
from pathlib import Path

import numpy as np
import pytest

from lit_metarl.cli import main
from lit_metarl.workflows import inspect
from tests.support import as_cells, episode, write_logs


@pytest.mark.parametrize("flat", [False, True])
def test_the_summary(capsys, flat):
    logs = write_logs("[bold]logs:smile:", tasks=1, steps=(1, 3), lengths=(2, 4), flat=flat)
    main(["inspect", str(logs), "--episode_limit", "4"])
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[:2] == [
        "[bold]logs:smile:",
        "1 tasks, 4 files, 12 rows; observations of size 3 and actions of size 2",
    ]
    assert "1 sampled 1 2 6 2 to 4 302.00 ± 102.00" in lines  # 2 × 100 and 4 × 101
    assert "Problems: none" in lines


def test_every_problem_is_listed(capsys):
    logs = write_logs("logs", tasks=7)
    np.save(logs / "goal_idx0/trj_evalsample0_step100.npy", as_cells(episode(action_size=4)))
    (logs / "goal_idx1/trj_evalsample0_step100.npy").write_text("cut")
    np.save(logs / "goal_idx1/trj_evalsample1_step100.npy", episode() * np.nan)
    np.save(logs / "goal_idx2/trj_evalsample0_step100.npy", as_cells(episode() * 9))
    shutil.rmtree(logs / "goal_idx3")
    (logs / "goal_idx7").mkdir()
    (logs / "manifest.json").write_text("[]")
    (logs / "normalizer.npz").write_text("")
    expected = ["manifest", "folder goal_idx3", "truncated", "NaN", "empty", "idx0/trj", "lie outside", "normaliser"]
    for problem, words in zip(inspect(logs).problems, expected, strict=True):
        assert words in problem
    with pytest.raises(SystemExit, match="1"):
        main(["inspect", "logs"])
    assert "Problems: 8" in capsys.readouterr().out


def test_rewards_are_checked_against_a_named_list(dataset):
    assert inspect(dataset).problems == []
    (shutil.copytree(dataset, Path("bare")) / "manifest.json").unlink()
    assert inspect("bare", family="semicircle", task_list="focal", task_count=11).problems == []
    (problem,) = inspect("bare", family="semicircle", task_list="focal-shuffled", task_count=11).problems
    assert "do not fit" in problem
