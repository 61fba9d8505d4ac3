import functools
import sys
from pathlib import Path

import av
import matplotlib
import numpy as np
import pytest
import torch
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image
from pytorch_lightning.loggers import CSVLogger, TensorBoardLogger
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lit_metarl import InputError
from lit_metarl.callbacks import Evaluation, Plots, Videos
from lit_metarl.callbacks.videos import Recording
from lit_metarl.cli import main
from lit_metarl.core.random import Stream
from lit_metarl.envs import CheetahVel, GymnasiumFamily
from lit_metarl.envs.families.mujoco import camera
from lit_metarl.envs.registry import make_family
from lit_metarl.evaluation.protocols import Trials
from lit_metarl.report import film
from lit_metarl.workflows import play
from tests.families import FAMILIES, NAMED
from tests.on_policy import built, small_rollouts, small_varibad
from tests.support import METHODS, fit, load, small_data, small_trainer, write_logs


def frames_of(path):
    with av.open(path) as video:
        return [frame.to_ndarray(format="rgb24").astype(int) for frame in video.decode(video=0)]


def changed(first, second, columns):
    return (abs(first[60:, columns] - second[60:, columns]) > 60).sum() > 20


def test_the_command_films_behaviour_and_belief_step_by_step(trained):
    main(["play", "--ckpt_path", str(trained("belief-oracle")), "--out", "my é/grid.mp4", "--episodes", "3"])
    frames = frames_of("my é/grid.mp4")
    # Four steps, and half a second to look.
    assert np.shape(frames) == (3 * (4 + 4), 480, 960, 3)
    assert changed(frames[0], frames[-1], slice(500, None))
    assert not changed(frames[4], frames[7], slice(None))


@pytest.mark.parametrize(
    ("name", "settings", "has_spread"),
    [
        ("focal", {}, False),
        ("pearl", {"parameters": [0.2, -3]}, True),
        ("borel", {"protocol": "online", "task": 0}, True),
        ("rl2", {}, False),
        ("task-blind", {}, None),
    ],
)
def test_it_shows_the_belief_that_there_is(trained, monkeypatch, name, settings, has_spread):
    seen, begin, frame = [], film.Film.__init__, film.Film.frame
    monkeypatch.setattr(film.Film, "__init__", lambda self, *parts: seen.extend(parts) or begin(self, *parts))
    monkeypatch.setattr(
        film.Film, "frame", lambda self, episode, step, _: frame(self, episode, min(step, 2), None)[::8, ::8]
    )
    monkeypatch.setattr(Recording, "_steps_per_frame", 10)
    play(trained(name), "trial.gif", **settings)
    _, task, episodes, belief, *_ = seen
    assert Image.open("trial.gif").n_frames > 1
    assert (bool(belief["variance"].any()) if belief else None) == has_spread
    if belief:
        taken_with = episodes["latent"][episodes["mask"]][:, : belief["mean"].shape[1]]
        assert len(belief["mean"]) == len(taken_with) + 1
        assert name == "pearl" or torch.allclose(belief["mean"][:-1], taken_with, atol=1e-5)
    if "parameters" in settings:
        assert task.tolist() == pytest.approx(settings["parameters"])


@functools.cache
def needs_opengl():
    family = CheetahVel()
    family.reset(torch.ones(1, 1), Stream(0))
    try:
        family.render()
    except InputError as error:
        pytest.skip(str(error))
    family.close()


@pytest.mark.parametrize("name", [*FAMILIES, *NAMED])
def test_every_family_is_filmed(name):
    family = make_family(name)
    family = type(family)(**family.settings | {"horizon": 1})
    if not any(word in name for word in ("point", "semicircle", "grid")):
        needs_opengl()
    data = small_rollouts(family, episodes=1)
    family.check_tasks = False
    data.setup("test")
    trials = Trials(built(small_varibad(), data), data, family, torch.tensor([0]), repeats=1, episodes=1, greedy=True)
    frame = next(Recording(trials, "online").frames())
    # The path, or the robot, is the only thing on the left that has colour.
    assert (np.ptp(frame[:, :480], axis=-1) > 40).sum() > 50


def test_the_robot_that_is_filmed_is_the_one_that_acted(monkeypatch):
    monkeypatch.setattr(camera.Camera, "__init__", lambda self, model: None)
    monkeypatch.setattr(camera.Camera, "close", lambda self: None)
    shots = []
    monkeypatch.setattr(camera.Camera, "shoot", lambda _, qpos: shots.append(qpos.copy()) or np.zeros((3, 4, 3), "u1"))
    data = small_rollouts(CheetahVel(horizon=2), task_count=10)
    data.setup("test")
    trials = Trials(
        built(small_varibad(), data), data, data.family, torch.tensor([4]), repeats=2, episodes=2, greedy=False
    )
    list(Recording(trials, "online").frames())
    expected = trials.run("online")["next_observation"][0].flatten(end_dim=1)
    np.testing.assert_allclose(np.array(shots)[1:, 1:], expected[:, :8], atol=1e-6)


def test_a_wrapped_environment_shows_what_it_renders():
    family = GymnasiumFamily("Pendulum-v1")
    family.reset(family.task_list(), Stream(0))
    family._instances.envs[0].unwrapped.render = lambda: np.full((2, 2, 3), 7 * (env.render_mode == "rgb_array"))
    env = family._instances.envs[0].unwrapped
    assert (family.render() == 7).all()


def test_what_is_missing_is_named_with_its_remedy(trained, monkeypatch):
    run = trained("focal")
    for settings, message in [
        ({"out": "a.avi"}, "an .mp4 or a .gif"),
        ({"out": "a.gif", "task": 11}, r"no task 11. Choose one of its own \(train: "),
        ({"out": "a.gif", "parameters": [1]}, "Give 2 finite"),
        ({"out": "a.gif", "parameters": [1, 0], "protocol": "offline"}, "no contexts for this task. Use online"),
        ({"out": "a.gif", "protocol": "ofline"}, "Did you mean 'offline'"),
        ({"out": "a.gif", "data_dir": "gone"}, "gone"),
    ]:
        with pytest.raises(InputError, match=message):
            play(run, **settings)
    with pytest.raises(InputError, match=r"no cell \[1.5, 2.0\]"):
        play(trained("belief-oracle"), "a.gif", parameters=[1.5, 2])
    matplotlib.use("agg")
    with pytest.raises(InputError, match=r"No window can be opened.*--out"):
        play(run)
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(InputError, match="pip install av"):
        play(run, "a.mp4")
    assert not list(Path().glob("*a.*"))


def test_a_run_that_could_not_be_filmed_does_not_start(monkeypatch):
    monkeypatch.setattr(camera, "_back_end", lambda: "mujoco.absent")
    with pytest.raises(InputError, match=r"OpenGL does not start.*libosmesa6"):
        fit(None, model=small_varibad(), data=small_rollouts(CheetahVel(horizon=2)), videos=Videos(interval=5))
    assert not Path("run").exists()


class Gallery(CSVLogger):
    """With the calls of Lightning's logger for Weights & Biases."""

    def __init__(self):
        super().__init__("csv")
        self.shown = []

    def log_image(self, key, images, step):
        self.shown += [(key, step, Path(image).is_file()) for image in images]

    log_video = log_image


def test_training_is_filmed_without_being_changed_and_loggers_get_the_pictures(trained):
    trainer = small_trainer(videos=Videos(interval=8, format="gif"), plots=Plots(interval=12))
    trainer.loggers = [gallery := Gallery(), TensorBoardLogger("board")]
    trainer.fit(METHODS["rl2"](), datamodule=small_rollouts())
    assert sorted(path.name for path in Path("run/videos").iterdir()) == ["step-12.gif", "step-8.gif"]
    torch.testing.assert_close(load("run")["state_dict"], load(trained("rl2"))["state_dict"], rtol=0, atol=0)

    plots = {f"plots/{path.stem}" for path in Path("run/plots").iterdir()}
    videos = {("videos/trial", step, True) for step in (8, 12)}
    assert set(gallery.shown) == {(name, 12, True) for name in plots} | videos
    for folder in ("run/tensorboard", "board/lightning_logs/version_0"):
        assert set(EventAccumulator(folder).Reload().Tags()["images"]) == plots != set()
    assert "model.rectify: true" in Path("csv/lightning_logs/version_0/hparams.yaml").read_text()


def test_a_run_without_a_simulator_cannot_be_filmed():
    data = small_data(write_logs("logs"))
    with pytest.raises(InputError, match="no simulator"):
        fit(None, data=data, videos=Videos(interval=5))
    fit(None, data=data, steps=1, evaluation=Evaluation(interval=None))
    with pytest.raises(InputError, match="no simulator"):
        play("run", "a.gif")


def test_it_plays_in_a_window_until_that_is_closed(trained, monkeypatch):
    shown = []

    def pause(seconds):
        shown.append(pyplot.gcf().images[0].get_array().copy())
        if len(shown) == 3:
            pyplot.close()

    matplotlib.use("agg")
    monkeypatch.setattr(FigureCanvasAgg, "required_interactive_framework", "headless")
    monkeypatch.setattr(pyplot, "pause", pause)
    play(trained("rl2"))
    assert len(shown) == 3
    assert (shown[0] != shown[1]).any()
