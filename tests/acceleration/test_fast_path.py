"""What a run replays by default must be what it would have done anyway."""

import os
import signal
from collections import Counter
from copy import deepcopy
from functools import partial

import pytest
import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import LambdaCallback

from lit_metarl import InputError, TrainingDiverged
from lit_metarl.acceleration import fast_path
from lit_metarl.acceleration.replay import Replay
from lit_metarl.callbacks import Checkpoints, Evaluation, Graphs, resume_point
from lit_metarl.core.configs import read_config
from lit_metarl.core.process.signals import Stopped
from lit_metarl.core.settings import Configurable, rebuild
from lit_metarl.data import OnPolicyDataModule
from lit_metarl.data.offline import OfflineDataModule
from lit_metarl.envs import GymnasiumFamily, PixelPointRobot, Semicircle
from lit_metarl.methods.base import Method
from tests.support import METHODS, Crash, SpreadLoss, assert_same_run, fit, load, metric_rows, small_focal

QUICK = ("csro", "amago", "mbpo")
EVERY_METHOD = pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in METHODS if name != "the guide's"],
)


def train(dataset, run="run", name="focal", **settings):
    settings = {"model": METHODS[name](), "evaluation": Evaluation(interval=None)} | settings
    return fit(dataset, run, **settings)


@pytest.fixture
def replays(monkeypatch):
    """Lets runs turn fast at update 3, and counts the replays of `updates` and of other `calls`."""
    counts, original = Counter(), Replay.__call__

    def counted(self, *arguments, **options):
        counts["updates" if options else "calls"] += 1
        return original(self, *arguments, **options)

    monkeypatch.setattr(fast_path, "first_fast_update", lambda *_: 3)
    monkeypatch.setattr(Replay, "__call__", counted)
    return counts


class Watch(Callback):
    def __init__(self):
        self.seen = []

    def on_train_batch_end(self, trainer, module, losses, *_):
        gradients = {name: own.grad.clone() for name, own in module.named_parameters() if own.grad is not None}
        self.seen.append({"losses": losses, "gradients": gradients})


@EVERY_METHOD
def test_losses_and_gradients_are_the_plain_ones(dataset, replays, name):
    """In float64, since Adam would turn a gradient that is all rounding into a whole step."""
    for run, graphs in {"plain": Graphs(capture=False), "fast": Graphs()}.items():
        trainer = train(dataset, run, name, graphs=graphs, precision="64-true", extra=[watch := Watch()])
        if run == "plain":
            plain = watch.seen
    torch.testing.assert_close(watch.seen, plain, rtol=1e-6, atol=1e-7)
    torch.testing.assert_close(load("fast")["state_dict"], load("plain")["state_dict"], rtol=1e-6, atol=1e-7)
    ends_early = isinstance(trainer.datamodule, OnPolicyDataModule) and trainer.datamodule.family.terminates
    assert replays["calls"] if ends_early and name != "amago" else replays["updates"] == 9


@pytest.mark.parametrize(("horizon", "replayed"), [(4, {9}), (22, range(1, 9)), (300, {0})])
def test_where_episodes_end_early_only_the_common_shapes_are_recorded(dataset, replays, horizon, replayed):
    """A pole falls after some 20 random steps."""
    for run, graphs in {"plain": Graphs(capture=False), "fast": Graphs()}.items():
        family = GymnasiumFamily("CartPole-v1", horizon=horizon)
        data = OnPolicyDataModule(family, episodes=1, environments=2, rollout_steps=min(horizon, 22), standardise=[])
        train(dataset, run, "task-blind", data=data, graphs=graphs, precision="64-true", latents=None)
    assert replays["updates"] in replayed
    torch.testing.assert_close(load("fast")["state_dict"], load("plain")["state_dict"], rtol=1e-6, atol=1e-7)


@EVERY_METHOD
def test_so_are_those_of_an_update_in_single_precision(dataset, replays, name):
    seen = []
    for run, graphs in {"plain": Graphs(capture=False), "fast": Graphs()}.items():
        train(dataset, run, name, graphs=graphs, steps=4, extra=[watch := Watch()])
        seen.append(watch.seen[-1])
    torch.testing.assert_close(*seen, rtol=1e-3, atol=2e-5)


@EVERY_METHOD
def test_a_run_resumes_exactly_with_a_cold_cache(dataset, replays, monkeypatch, name):
    """The unbroken run makes several updates in a step of Lightning's. The broken one, being watched, does not."""
    train(dataset, "whole", name)
    with pytest.raises(ZeroDivisionError):
        train(dataset, "broken", name, extra=[Crash(7)])
    monkeypatch.setenv("LIT_METARL_CACHE", "cold")
    train(dataset, "broken", name, ckpt_path=resume_point("broken"))
    assert_same_run("whole", "broken")


def test_a_run_too_short_to_compile_is_extended_exactly(dataset, replays):
    train(dataset, "whole")
    replays.clear()
    train(dataset, "extended", steps=2)
    assert not replays
    train(dataset, "extended", ckpt_path=resume_point("extended"))
    assert_same_run("whole", "extended")


def test_a_short_run_never_calls_the_compiler(dataset, monkeypatch):
    monkeypatch.setattr(fast_path, "check_compiler", lambda: pytest.fail("It was called."))
    assert train(dataset, steps=100).model.updates == 100


@pytest.mark.parametrize(("config", "first"), [("rl2/grid-5x5", range(10, 30)), ("pearl/point-robot", range(100, 400))])
def test_the_larger_an_update_the_sooner_it_is_compiled(config, first):
    model, data = (rebuild(read_config(config)[part], Configurable) for part in ("model", "data"))
    model.ensure_built(data.spec)
    assert fast_path.first_fast_update(model, data) in first


def test_without_a_compiler_it_is_the_plain_run(dataset, replays, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    train(dataset, "plain", graphs=Graphs(capture=False))
    with pytest.warns(UserWarning, match="uncompiled.*no-such-compiler"):
        train(dataset)
    assert_same_run("run", "plain")
    with pytest.raises(InputError, match="needs a C"):
        train(dataset, "asked", graphs=Graphs(compile=True))


def test_a_stride_ends_wherever_something_is_due(dataset, replays, monkeypatch):
    starts, original = [], Method.training_step
    monkeypatch.setattr(
        Method, "training_step", lambda self, batch: starts.append(self.updates) or original(self, batch)
    )
    monkeypatch.setattr(Trainer, "log_every_n_steps", property(lambda _: 20, lambda *_: None), raising=False)
    trainer = train(
        dataset, steps=45, evaluation=Evaluation(interval=25, repeats=1), checkpoints=Checkpoints(interval=30)
    )
    assert (starts, trainer.global_step) == ([0, 1, 2, 3, 20, 25, 30, 40], 45)
    assert [row["step"] for row in metric_rows("run")] == ["0", "20", "25", "40", "45"]
    loop = trainer.fit_loop.epoch_loop.state_dict()  # Lightning's own loggers count by these.
    assert loop["batch_progress"]["total"]["completed"] == loop["state_dict"]["_batches_that_stepped"] == 45


def test_a_signal_within_a_stride_loses_nothing(dataset, replays, monkeypatch):
    """As when it comes during a model's fit."""
    train(dataset, "whole")
    original = OfflineDataModule.training_batch

    def interrupted(self, seed, step, **options):
        if step == 7 and self.trainer.ckpt_path is None:
            os.kill(os.getpid(), signal.SIGTERM)
            self.check_signals()
        return original(self, seed, step, **options)

    monkeypatch.setattr(OfflineDataModule, "training_batch", interrupted)
    with pytest.raises(Stopped):
        train(dataset, "broken")
    assert load("broken")["global_step"] == 7
    train(dataset, "broken", ckpt_path=resume_point("broken"))
    assert_same_run("whole", "broken")


class At5(Callback):
    def __init__(self, change):
        self.change = change

    def on_train_batch_start(self, trainer, module, *_):
        if trainer.global_step == 5:
            self.change(module)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: setattr(model.learner, "discount", 0.1),
        lambda model: model.encoder.network.register_forward_hook(lambda *given: given[-1] * 2),
        lambda model: setattr(own := model.encoder.network.layers[0].weight, "data", own.data * 2),
        lambda model: model.trainer.optimizers[0].param_groups[0].update(betas=(0.1, 0.2)),
        lambda model: model.trainer.optimizers[0].state.clear(),
        lambda model: (own := model.trainer.optimizers[0]).load_state_dict(deepcopy(own.state_dict())),
        lambda model: model.trainer.optimizers[0].register_step_pre_hook(lambda own, *_: own.zero_grad()),
        lambda model: model.encoder.network.layers[0].weight.register_hook(torch.neg),
        lambda model: setattr(own := model.encoder.network, "forward", lambda x, plain=own.forward: 2 * plain(x)),
    ],
)
def test_what_a_callback_changes_takes_effect(dataset, replays, capsys, change):
    for run, graphs in {"plain": Graphs(capture=False), "fast": Graphs()}.items():
        train(dataset, run, graphs=graphs, precision="64-true", extra=[At5(change)])
    assert replays["updates"] == 2
    assert capsys.readouterr().err.count("without the fast path, as a callback has changed") == 1
    torch.testing.assert_close(load("fast")["state_dict"], load("plain")["state_dict"], rtol=1e-6, atol=1e-7)


def test_so_does_a_change_to_a_part_that_is_no_network(dataset, replays):
    train(dataset, name="amago", steps=7, extra=[At5(lambda model: setattr(model.actor_loss, "imitation_weight", 9))])
    assert replays["updates"] == 2


def test_a_hook_on_every_network_is_never_skipped(dataset, replays):
    with torch.nn.modules.module.register_module_forward_hook(lambda *_: None):
        train(dataset, steps=5)
    assert not replays


def test_any_callable_may_be_a_callbacks_hook(dataset, replays):
    seen = []
    note = partial(lambda into, trainer, *_: into.append(trainer.global_step), seen)
    train(dataset, steps=6, extra=[LambdaCallback(on_train_batch_end=note)])
    assert (seen, replays["updates"]) == ([1, 2, 3, 4, 5, 6], 3)


def test_images_take_the_fast_path_too(dataset, replays):
    for run, graphs in {"plain": Graphs(capture=False), "fast": Graphs()}.items():
        data = OnPolicyDataModule(PixelPointRobot(horizon=3), environments=2)
        train(dataset, run, "rl2", data=data, graphs=graphs, precision="64-true", steps=5, latents=None)
    assert replays["updates"] == 2
    torch.testing.assert_close(load("fast")["state_dict"], load("plain")["state_dict"], rtol=1e-6, atol=1e-7)


def test_a_diverging_run_is_still_stopped(dataset, replays):
    with pytest.raises(TrainingDiverged):
        train(dataset, extra=[At5(lambda model: model.encoder.network.layers[0].weight.data.fill_(torch.nan))])
    assert replays["updates"] > 2


def test_a_users_part_is_replayed_only_if_asked(dataset, replays):
    train(dataset, model=small_focal(encoder_loss=SpreadLoss()))
    assert not replays
    train(dataset, "asked", model=small_focal(encoder_loss=SpreadLoss()), graphs=Graphs(capture=True))
    assert replays["updates"] == 12


class Counting(Semicircle):
    steps = 0

    def step(self, action):
        Counting.steps += 1
        return super().step(action)


def test_a_users_family_takes_every_step_itself(dataset, replays):
    data = OnPolicyDataModule(Counting(horizon=4), environments=4, standardise=[])
    Counting.steps = 0
    train(dataset, name="task-blind", data=data, steps=6, latents=None)
    assert (Counting.steps, replays["updates"], replays["calls"]) == (6 * 8, 3, 3 * 8 * 2)
