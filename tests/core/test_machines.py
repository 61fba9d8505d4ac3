"""Other people's devices, clusters and busy cores, as far as a CPU can show them."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import types
from unittest.mock import Mock

import pytest
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.strategies import DDPStrategy, DeepSpeedStrategy, FSDPStrategy, ModelParallelStrategy

from lit_metarl import InputError, load_agent
from lit_metarl.cli import main
from lit_metarl.core.agent import Spec
from lit_metarl.core.process import slurm
from lit_metarl.core.process.devices import check_trainer, exact_arithmetic, usable_accelerator
from lit_metarl.core.process.signals import IN_SWEEP, Stopped
from lit_metarl.data.buffers.replay import ReplayBuffer
from lit_metarl.methods import base
from lit_metarl.workflows import behaviour
from tests.support import fit, load, small_data, small_focal, small_trainer, write_config

JOB = {"SLURM_JOB_ID": "7", "SLURM_JOB_NAME": "train", "SLURM_NTASKS": "1", "SLURM_NODELIST": "127.0.0.1"}
JOB |= dict.fromkeys(["SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID"], "0")


def test_apples_device_is_neither_picked_nor_taken(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert usable_accelerator("auto") == "cpu"
    with pytest.raises(InputError, match="mps is not supported"):
        load_agent("any", device="mps")
    with pytest.raises(InputError, match="mps is not supported"):
        check_trainer(Mock(strategy=Mock(root_device=torch.device("mps"))))


def test_collect_trains_on_the_device_that_it_is_given(monkeypatch):
    monkeypatch.setattr(behaviour, "Trainer", built := Mock(side_effect=ZeroDivisionError))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with pytest.raises(ZeroDivisionError):
        main(["collect", "--family=semicircle", "--policy=conditioned", "--accelerator=cpu"])
    assert built.call_args.kwargs["accelerator"] == "cpu"


@pytest.mark.parametrize("kind", [FSDPStrategy, DeepSpeedStrategy, ModelParallelStrategy])
def test_strategies_that_split_networks_are_refused(kind):
    strategy = type(kind.__name__, (kind,), {"__init__": lambda _: None, "root_device": torch.device("cpu")})()
    with pytest.raises(InputError, match=f"{kind.__name__} is not supported"):
        check_trainer(Mock(strategy=strategy, precision="32-true"))


@pytest.mark.parametrize(
    ("flags", "variables", "message"),
    [
        (["--trainer.strategy=ddp_notebook", "--trainer.devices=2"], {}, "ddp_notebook"),
        (["--trainer.strategy=ddp", "--trainer.devices=4"], JOB, "SLURM job has 1 task(s)"),
        (["--trainer.devices=1e9"], {}, "devices is 1,000,000,000"),
        (["--evaluation.repeats=1e9"], {}, "repeats is 1,000,000,000"),
        (["--model.encoder.hidden_sizes=[1e9]"], {}, "hidden_sizes is past the limit"),
        (["--data.tasks_per_batch=1e5", "--data.context_size=1e6"], {}, "steps at once"),
    ],
    ids=range(6),
)
def test_what_cannot_be_served_is_refused_before_it_starts(dataset, flags, variables, message, capsys):
    os.environ.update(variables)
    with pytest.raises(SystemExit, match="2"):
        main(["fit", "--config", write_config("config.yaml", dataset), *flags])
    assert message in capsys.readouterr().err


def test_a_gpu_gets_exact_arithmetic_for_as_long_as_it_is_used():
    def settings():
        return torch.backends.cudnn.allow_tf32, torch.are_deterministic_algorithms_enabled()

    with exact_arithmetic(torch.device("cuda")):
        assert settings() == (False, True)
    assert settings() == (True, False)


def test_weights_are_checked_on_the_strategys_device_even_after_a_fit(dataset, monkeypatch):
    trainer = fit(dataset, steps=1)
    monkeypatch.setattr(type(trainer.strategy), "root_device", torch.device("meta"))
    monkeypatch.setattr(base, "largest", reduced := Mock(return_value=[0]))
    trainer.model.check_finite()
    assert reduced.call_args.args[1].type == "meta"


def test_a_buffer_is_loaded_in_pieces_and_takes_no_spare_room(monkeypatch):
    monkeypatch.setattr("lit_metarl.data.buffers.replay._ROWS_AT_ONCE", 4)
    saved, loaded = (ReplayBuffer(Spec(1, 1), 2, 100) for _ in range(2))
    saved.add(torch.arange(30) % 2, torch.rand(30, 5))
    monkeypatch.setattr(loaded, "_add", added := Mock(wraps=loaded._add))
    loaded.load_state_dict(saved.state_dict(), torch.empty(0))
    torch.testing.assert_close(loaded.state_dict(), saved.state_dict())
    assert (max(len(call.args[1]) for call in added.call_args_list), loaded._tables["rows"].shape) == (4, (2, 15, 5))


def test_a_stray_hpc_checkpoint_starts_no_run(dataset, trained):
    shutil.copy(trained("focal") / "checkpoints/last.ckpt", "hpc_ckpt_1.ckpt")
    os.environ.update(JOB)
    main(["fit", "--config", write_config("config.yaml", dataset, steps=1)])
    assert load("runs/0")["global_step"] == 1
    with pytest.raises(InputError, match="Lightning would begin this run from that file"):
        fit(dataset, None)


def test_a_job_is_requeued_while_its_cache_is_built(dataset, monkeypatch):
    os.environ.update(JOB)
    monkeypatch.setattr(slurm, "requeue", requeue := Mock())
    monkeypatch.setattr("lit_metarl.data.datasets.cache._build", lambda *_: signal.raise_signal(signal.SIGUSR1))
    with pytest.raises(Stopped, match="138"):
        main(["fit", "--config", write_config("config.yaml", dataset), "--data.cache_dir", "empty"])
    assert (requeue.call_count, signal.getsignal(signal.SIGUSR1)) == (1, signal.SIG_DFL)


def test_no_rank_exits_before_the_job_is_requeued(dataset, monkeypatch):
    class Warn(Callback):
        def on_train_batch_start(self, *_):
            signal.raise_signal(signal.SIGUSR1)

    os.environ.update(JOB)
    events, trainer = [], small_trainer(extra=[Warn()])
    monkeypatch.setattr(slurm, "requeue", lambda: events.append("requeue"))
    monkeypatch.setattr(trainer.strategy, "barrier", lambda *_: events.append("barrier"))
    with pytest.raises(Stopped):
        trainer.fit(small_focal(), datamodule=small_data(dataset))
    assert events[-2:] == ["requeue", "barrier"]


def test_validate_ends_on_sigterm(dataset, trained):
    class Look(Callback):
        def on_validation_batch_start(self, *_):
            handlers.append(signal.getsignal(signal.SIGTERM))

    handlers, path = [], trained("focal") / "checkpoints/last.ckpt"
    small_trainer(extra=[Look()]).validate(small_focal(), datamodule=small_data(dataset), ckpt_path=path, verbose=False)
    assert getattr(handlers[0], "__name__", handlers[0]) in (signal.SIG_DFL, "_close_and_end")


def test_a_run_ends_when_its_sweep_is_gone():
    program = "import time, lit_metarl.core.process.signals as own; own.end_with_sweep(); time.sleep(60)"
    with subprocess.Popen(
        [sys.executable, "-c", program], stdin=subprocess.PIPE, env=os.environ | {IN_SWEEP: "1"}
    ) as run:
        run.stdin.close()
        assert run.wait(30) == -signal.SIGTERM


@pytest.mark.parametrize(("given", "expected"), [({}, "1000"), ({"OMP_WAIT_POLICY": "active"}, "None")])
def test_threads_soon_stop_spinning_unless_the_user_says_otherwise(given, expected):
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("GOMP", "KMP"))} | given
    program = "import os, sys, lit_metarl; print(os.environ.get('GOMP_SPINCOUNT'), 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], env=variables, text=True) == f"{expected} False\n"


def test_the_other_lightning_packages_trainer_is_explained(monkeypatch):
    other = type("Trainer", (), dict.fromkeys(["fit", "validate", "test"], lambda self, model: "ran"))
    monkeypatch.setitem(sys.modules, "lightning.pytorch", types.SimpleNamespace(Trainer=other))
    model = small_focal()
    with pytest.raises(InputError, match="from pytorch_lightning"):
        other().fit(model)
    assert other().fit(LightningModule()) == "ran"


def test_the_private_names_that_we_override_or_read_exist():
    """Overriding a name that has gone would fail silently."""
    owners = {
        ModelCheckpoint: ["_find_last_checkpoints"],
        argparse.ArgumentParser(): ["_negative_number_matcher"],
        DDPStrategy(): ["_start_method"],
        (trainer := Trainer(logger=False)): ["_accelerator_connector"],
        trainer._checkpoint_connector: ["_user_managed"],
        torch.nn.Module(): ["_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"],
    }
    assert [name for owner, names in owners.items() for name in names if not hasattr(owner, name)] == []
