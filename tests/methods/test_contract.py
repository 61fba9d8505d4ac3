"""What every method must do, from Python with a plain Trainer."""

import contextlib
import json
import shutil
from pathlib import Path

import pytest
import torch
from pytorch_lightning import Callback, Trainer, seed_everything
from pytorch_lightning.callbacks import ModelCheckpoint
from tensordict import TensorDict

from lit_metarl import InputError, TrainingDiverged
from lit_metarl.callbacks import Checkpoints, Evaluation, Latents, resume_point
from lit_metarl.core.random import Stream
from lit_metarl.core.rollout import run_episode
from tests.processes import command
from tests.support import (
    METHODS,
    Crash,
    MaxEncoder,
    SpreadLoss,
    assert_same_run,
    data_for,
    data_state,
    fit,
    load,
    metric_rows,
    small_focal,
    small_trainer,
    write_config,
)
from tests.two_ranks import HOPPING, parts, sparingly

every_method = pytest.mark.parametrize("make", METHODS.values(), ids=METHODS)
every_named_method = pytest.mark.parametrize(("name", "make"), METHODS.items(), ids=METHODS)


def bare():
    return {
        "evaluation": Evaluation(interval=None),
        "checkpoints": Checkpoints(interval=None),
        "latents": Latents(interval=None),
    }


def with_own_parts():
    return small_focal(encoder=MaxEncoder(), encoder_loss=SpreadLoss())


@pytest.mark.parametrize(
    ("name", "make"), [*METHODS.items(), ("own parts", with_own_parts)], ids=[*METHODS, "own parts"]
)
def test_resume_is_exact_wherever_the_run_died_and_when_it_is_extended(dataset, trained, name, make):
    def go_on(**settings):
        fit(dataset, "broken", model=make(), ckpt_path=resume_point("broken"), **settings)

    for step in (0, 3, 4, 7):
        with pytest.raises(ZeroDivisionError):
            go_on(steps=8, extra=[Crash(step)])
    go_on(steps=8)
    with pytest.raises(ZeroDivisionError):
        go_on(extra=[Crash(11)])
    go_on()
    assert_same_run(trained(name, make), "broken")


@every_named_method
def test_the_seed_matters_but_evaluation_does_not(dataset, trained, name, make):
    sampling = Evaluation(interval=7, repeats=1, episodes=2, greedy=False)
    fit(dataset, "sampled", model=make(), evaluation=sampling, latents=Latents(interval=7))
    fit(dataset, "other", model=make(), seed=1, **bare())
    usual, sampled, other = (load(run) for run in (trained(name), "sampled", "other"))
    torch.testing.assert_close(sampled["state_dict"], usual["state_dict"], rtol=0, atol=0)
    assert not all(map(torch.equal, other["state_dict"].values(), usual["state_dict"].values()))
    assert other["lit_metarl"]["split"] == usual["lit_metarl"]["split"]


@every_method
def test_lightnings_own_callbacks_count_updates_and_resume(dataset, make):
    def train(ckpt_path=None):
        seed_everything(0)
        saver = ModelCheckpoint("saved", "{step}", every_n_train_steps=3, save_top_k=-1, enable_version_counter=False)
        trainer = Trainer(max_steps=7, accelerator="cpu", callbacks=[saver], val_check_interval=3)
        trainer.fit(model := make(), datamodule=data_for(model, dataset), ckpt_path=ckpt_path)
        return model

    whole = train()
    assert sorted(path.name for path in Path("saved").iterdir()) == ["step=3.ckpt", "step=6.ckpt"]
    assert whole.updates == 7
    torch.testing.assert_close(train("saved/step=3.ckpt").state_dict(), whole.state_dict(), rtol=0, atol=0)


@every_method
@pytest.mark.parametrize("precision", ["32-true", "64-true"])
def test_it_acts_the_same_after_reloading(dataset, make, precision):
    trainer = fit(dataset, model=make(), precision=precision, steps=8, **bare())
    family, tasks = trainer.datamodule.family, trainer.datamodule.tasks.to(trainer.model.dtype)
    actions = []
    for agent in (trainer.model, type(trainer.model).load_from_checkpoint("run/checkpoints/last.ckpt")):
        draws = {"greedy": False, "stream": Stream(0), "starts": Stream(1)}
        context, _ = run_episode(agent, agent.prior(len(tasks)), family, tasks, **draws)
        actions.append(run_episode(agent, agent.condition(context), family, tasks, **draws)[0]["action"])
    assert torch.equal(*actions)


@every_named_method
def test_test_scores_the_best_checkpoint_as_fit_did(dataset, trained, name, make):
    best = shutil.copytree(trained(name), Path("run")) / "checkpoints/best.ckpt"
    (metrics,) = small_trainer().test(make(), datamodule=data_for(make(), dataset), ckpt_path=best, verbose=False)
    report = json.loads(Path("run/test.json").read_text())
    (row,) = (row for row in metric_rows("run") if int(row["step"]) == report["step"])
    assert "online/test/episode_1" in metrics
    for metric, score in metrics.items():
        assert report["metrics"][metric] == pytest.approx(float(row[metric]), abs=1e-5, rel=1e-5) == score


def test_two_ranks_make_the_update_of_one(dataset, subtests):
    launch = ["--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", 2, "-m", "tests.two_ranks", dataset]
    done = command(*launch, module="torch.distributed.run")
    assert done.returncode == 0, done.stderr
    # One of gloo's threads that is left at the exit aborts the process now and then.
    assert not any("gloo" in Path(f"threads-{rank}.txt").read_text() for rank in (0, 1))
    for name in METHODS:
        with subtests.test(name), contextlib.chdir(name):
            assert_as_on_one_rank(dataset, METHODS[name], **sparingly())
    for name in HOPPING:
        with subtests.test(name), contextlib.chdir(name):
            torch.testing.assert_close(torch.load("rank-0.pt"), torch.load("rank-1.pt"), rtol=0, atol=0)
            fit(None, "one", **parts(name, None), steps=4, precision="64-true", **sparingly())
            # Contacts magnify rounding.
            torch.testing.assert_close(load("two")["state_dict"], load("one")["state_dict"], rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    "names", [["focal", "sac"], pytest.param([*METHODS], marks=pytest.mark.slow)], ids=["some", "all"]
)
def test_so_do_two_compiled_ranks(dataset, subtests, names):
    launch = ["--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", 2, "-m", "tests.two_ranks", dataset]
    done = command(*launch, *names, module="torch.distributed.run")
    assert done.returncode == 0, done.stderr
    for name in names:
        with subtests.test(name), contextlib.chdir(name):
            assert len(list(Path().glob("replayed-*"))) == (0 if name == "the guide's" else 2)
            assert_as_on_one_rank(dataset, METHODS[name], **sparingly())


def test_the_command_line_launches_two_ranks(dataset):
    config = write_config("config.yaml", dataset)
    done = command(
        *("fit", "--config", config, "--trainer.default_root_dir", "two", "--trainer.precision", "64-true"),
        *("--trainer.strategy", "ddp", "--trainer.devices", 2, "--trainer.callbacks+", "tests.support.SaveEachRank"),
    )
    assert done.returncode == 0, done.stderr
    assert_as_on_one_rank(dataset, small_focal)


def assert_as_on_one_rank(dataset, make, **callbacks):
    fit(dataset, "one", model=make(), precision="64-true", **callbacks)
    torch.testing.assert_close(torch.load("rank-0.pt"), torch.load("rank-1.pt"), rtol=0, atol=0)
    torch.testing.assert_close(load("two")["state_dict"], load("one")["state_dict"], rtol=0, atol=1e-11)
    torch.testing.assert_close(*(data_state(load(run)) for run in ("two", "one")), rtol=0, atol=1e-9)
    # Adam hides a gradient's scale, but its moments and the logged norms do not. 11 tasks are evaluated.
    for two, one in zip(load("two")["optimizer_states"], load("one")["optimizer_states"], strict=True):
        torch.testing.assert_close(two["state"], one["state"], rtol=1e-8, atol=1e-12)
    for two, one in zip(metric_rows("two"), metric_rows("one"), strict=True):
        numbers = [{name: float(cell) for name, cell in row.items() if cell} for row in (two, one)]
        assert numbers[0] == pytest.approx(numbers[1], rel=1e-8, abs=1e-11)

    # Its checkpoint goes on on one device.
    for run in ("one", "two"):
        fit(dataset, run, model=make(), precision="64-true", steps=14, ckpt_path=resume_point(run), **bare())
    torch.testing.assert_close(load("two")["state_dict"], load("one")["state_dict"], rtol=0, atol=1e-11)


@every_method
def test_a_nan_loss_stops_the_run_and_keeps_the_last_good_checkpoint(dataset, make):
    class Spoil(Callback):
        def on_train_batch_start(self, trainer, module, batch, index):
            if index == 6:
                for part in [batch.rollout, batch.replayed] if hasattr(batch, "rollout") else batch.values():
                    if isinstance(part, TensorDict):
                        part.select("reward", "sparse_reward", strict=False).apply_(lambda own: own * torch.nan)

    with pytest.raises(TrainingDiverged, match="by update 7"):
        fit(dataset, model=make(), extra=[Spoil()], **bare() | {"checkpoints": Checkpoints(seconds=0)})
    assert load("run")["global_step"] == 6
    assert all(tensor.isfinite().all() for tensor in load("run")["state_dict"].values())


def test_a_nan_loss_is_caught_even_if_its_gradient_is_finite(dataset):
    class NaNLoss(SpreadLoss):
        def forward(self, latents, tasks):
            return super().forward(latents, tasks) + torch.nan

    with pytest.raises(TrainingDiverged):
        fit(dataset, model=small_focal(encoder_loss=NaNLoss()))
    assert load("run")["global_step"] == 0


@every_method
def test_untrained_weights_are_not_scored_and_training_must_end(dataset, make):
    with pytest.raises(InputError, match="untrained"):
        small_trainer().test(make(), datamodule=data_for(make(), dataset))
    with pytest.raises(InputError, match="max_steps"):
        fit(dataset, model=make(), steps=-1)
