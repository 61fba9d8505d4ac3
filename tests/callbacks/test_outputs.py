"""Logs, latent dumps and pictures."""

import csv
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from matplotlib.image import imread
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.nn.utils import parameters_to_vector

from lit_metarl.callbacks import Evaluation, Latents, Plots, resume_point
from lit_metarl.envs import PointRobot
from lit_metarl.report import figures, trial_figures
from lit_metarl.report.metrics import read_rows
from tests.on_policy import ON_POLICY, small_grid, small_ldm, small_rollouts, small_varibad
from tests.support import Crash, fit, write_logs


def test_the_csv_has_one_row_per_logged_update(dataset):
    model = fit(dataset, steps=5).model
    with Path("run/metrics.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [(row["step"], row["env_steps"]) for row in rows] == [("0", "0"), ("2", "0"), ("4", "0"), ("5", "0")]
    assert sorted(seconds := [float(row["seconds"]) for row in rows]) == seconds
    last = {name: float(cell) for name, cell in rows[-1].items()}
    assert min(last[name] for name in ("time/sampling", "time/training", "time/evaluation", "memory/resident_mb")) > 0
    assert {"loss/encoder", "loss/actor", "value/q", "policy/entropy", "latent/spread"} <= last.keys()
    critics = list(model.learner.critics.parameters())
    assert last["weight_norm/critics"] == pytest.approx(parameters_to_vector(critics).norm().item())
    gradient = parameters_to_vector(weight.grad for weight in critics)
    assert last["gradient_norm/critics"] == pytest.approx(gradient.norm().item(), 1e-5)


def test_tensorboard_shows_each_update_once_after_a_resume(dataset):
    # Event files are read in the order of their names, which begin with the second that they were made in.
    with pytest.raises(ZeroDivisionError), patch("time.time", return_value=time.time() - 1):
        fit(dataset, extra=[Crash(9)])
    fit(dataset, ckpt_path=resume_point("run"))
    events = EventAccumulator("run/tensorboard").Reload().Scalars("loss/actor")
    logged = [float(row["loss/actor"]) for row in read_rows(Path("run/metrics.csv"))[1:]]
    assert [event.step for event in events] == [2, 4, 6, 8, 10, 12]
    assert [event.value for event in events] == pytest.approx(logged)


def test_latent_dumps(dataset):
    data = fit(dataset, steps=5, latents=Latents(interval=3)).datamodule
    assert sorted(path.name for path in Path("run/latents").iterdir()) == ["step-3.npz", "step-5.npz"]
    dump = np.load("run/latents/step-5.npz")
    assert dump["task"][dump["split"] == "test"].tolist() == data.split["test"]
    assert dump["mean"].shape == dump["variance"].shape == (11, 3)
    assert (dump["variance"] > 0).all()
    np.testing.assert_array_equal(dump["parameters"], data.tasks)


@pytest.mark.parametrize("simulator", [True, False])
def test_pictures(dataset, simulator):
    fit(dataset if simulator else write_logs("logs"), steps=4, plots=Plots())
    pictures = {path.stem: imread(path) for path in Path("run/plots").iterdir()}
    assert pictures.keys() == {"learning_curve", "latents"} | ({"trajectories"} if simulator else set())
    assert all(picture.std() > 0.05 for picture in pictures.values())
    rows = read_rows(Path("run/metrics.csv"))
    name = "offline/train/return" if simulator else "loss/train/encoder"
    line = figures.learning_curves(rows).axes[0].lines[0]
    assert line.get_xydata().tolist() == [[0, float(rows[0][name])], [4, float(rows[-1][name])]]


@pytest.mark.parametrize(
    ("make", "family", "expected"),
    [
        (small_ldm, small_grid(), {"latents", "goal_map", "posterior", "grid"}),
        (ON_POLICY["belief-oracle"], small_grid(test_rings=[]), {"latents", "goal_map", "grid"}),
        (ON_POLICY["task-blind"], None, set()),
        (ON_POLICY["varibad"], None, {"latents", "posterior"}),
    ],
    ids=["ldm", "belief-oracle", "task-blind", "varibad"],
)
def test_pictures_of_trials(make, family, expected):
    data = small_rollouts(family)
    trainer = fit(None, model=make(), data=data, steps=3, plots=Plots())
    expected = expected | {"learning_curve", "episode_returns", "trajectories"}
    assert {path.stem for path in Path("run/plots").iterdir()} == expected
    trainer.test(make(), datamodule=data, ckpt_path="best", verbose=False)
    pictures = {path.stem: imread(path) for path in Path("run/plots").iterdir()}
    assert pictures.keys() - expected == {f"test_{name}" for name in expected - {"learning_curve", "latents"}}
    assert all(picture.std() > 0.05 for picture in pictures.values())


def test_grid_pictures_put_values_in_their_cells():
    goals, returns = {"train": torch.tensor([[2.0, 0]]), "test": torch.tensor([[1.0, 2]])}, torch.tensor([[7.0], [9]])
    (image,) = trial_figures.goal_map(3, goals, dict(zip(goals, returns, strict=True)), 10).axes[0].images
    assert image.get_array().filled(0).tolist() == [[0, 0, 7], [0, 0, 0], [0, 9, 0]]

    belief = torch.zeros(5, 9)
    belief[3:, 3 * 2 + 0] = 0.25  # From the first step of episode 2, at (2, 0).
    axes = trial_figures.grid_steps(3, goals["train"][0], torch.tensor([[1, 2], [3, 6]]), belief).axes[0]
    assert [float(tile.get_array()[0, 2]) for tile in axes.images] == [0, 0, 0, 0, 0.5, 0.5]
    walk = axes.collections[0].get_segments()[-1]
    assert (walk - walk[0]).tolist() == [[0, 0], [1, 0], [2, 0]]


def test_latent_dumps_from_trials():
    data = fit(None, model=ON_POLICY["task-oracle"](), steps=2).datamodule
    dump = np.load("run/latents/step-2.npz")
    np.testing.assert_allclose(dump["mean"], data.tasks, atol=1e-6)  # This oracle's latent is the task.


@pytest.mark.parametrize(("budget", "drawn"), [(1, 8), (2 * 2 * 3 * 25, 25), (10**6, 100)])
def test_the_picture_of_the_latents_has_a_budget_of_steps(monkeypatch, budget, drawn):
    shown, draw = [], figures.latent_space
    monkeypatch.setattr("lit_metarl.callbacks.plots._STEPS_FOR_LATENTS", budget)
    monkeypatch.setattr("lit_metarl.callbacks.plots._behaviour", lambda *_: ())
    monkeypatch.setattr(figures, "latent_space", lambda latents: shown.append(latents) or draw(latents))
    data = small_rollouts(PointRobot(horizon=3), task_count=100, episodes=2)
    fit(None, model=small_varibad(), data=data, steps=1, evaluation=Evaluation(interval=None), plots=Plots())
    tasks = shown[-1]["task"]
    assert (len(set(tasks)), tasks[0], tasks[-1]) == (drawn, 0, 100 * (drawn - 1) // drawn)
    np.testing.assert_array_equal(shown[-1]["parameters"], data.tasks[tasks])
