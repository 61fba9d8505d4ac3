"""These need a GPU, and skip without one."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from pytorch_lightning import Callback

from lit_metarl import load_agent
from lit_metarl.callbacks import Evaluation, Graphs, resume_point
from lit_metarl.core.agent import Spec
from lit_metarl.data.buffers.replay import ReplayBuffer
from lit_metarl.data.datasets import prefetch
from tests.processes import command
from tests.support import METHODS, Crash, assert_same_run, data_for, fit, load, small_trainer, write_config

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
every_method = pytest.mark.parametrize("name", METHODS)


class NoWaiting(Callback):
    """Has CUDA itself refuse to wait during an update, once the first has set things up."""

    def on_train_batch_start(self, trainer, *_):
        torch.cuda.set_sync_debug_mode("error" if trainer.global_step else "default")

    def on_train_batch_end(self, *_):
        torch.cuda.set_sync_debug_mode("default")

    on_exception = on_train_batch_end


def weights(run):
    return torch.cat([part.flatten().cpu().double() for part in load(run)["state_dict"].values()])


@every_method
def test_an_update_never_waits_for_the_device(dataset, name):
    trainer = small_trainer(accelerator="cuda")
    trainer.callbacks.insert(0, NoWaiting())
    trainer.fit(model := METHODS[name](), datamodule=data_for(model, dataset))
    assert model.updates == 12


@every_method
def test_a_checkpoint_goes_to_the_gpu_and_back(dataset, name):
    for steps, accelerator in ((4, "cpu"), (8, "cuda"), (12, "cpu")):
        fit(dataset, model=METHODS[name](), steps=steps, accelerator=accelerator, ckpt_path=resume_point("run"))
        assert load("run")["global_step"] == steps
    on_cpu, on_gpu = (load_agent("run", device=device) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(on_cpu.latent, on_gpu.latent, atol=1e-5)


@every_method
def test_a_resumed_run_is_the_unbroken_one(dataset, name):
    fit(dataset, "whole", model=METHODS[name](), accelerator="cuda")
    with pytest.raises(ZeroDivisionError):
        fit(dataset, model=METHODS[name](), accelerator="cuda", extra=[Crash(7)])
    fit(dataset, model=METHODS[name](), accelerator="cuda", ckpt_path=resume_point("run"))
    assert_same_run("whole", "run")
    assert (torch.backends.cudnn.allow_tf32, torch.are_deterministic_algorithms_enabled()) == (True, False)


def test_saving_a_buffer_takes_no_room_on_the_device():
    buffer = ReplayBuffer(Spec(10, 3), 2, 10**6)
    buffer.add(torch.arange(10**6, device="cuda") % 2, torch.zeros(10**6, 25, device="cuda"))
    torch.cuda.reset_peak_memory_stats()
    assert buffer.state_dict()["rows"].is_cpu
    assert torch.cuda.max_memory_allocated() < torch.cuda.memory_allocated() + 2**20


@every_method
def test_a_cuda_graph_makes_the_plain_update(dataset, name):
    for run, graphs in {"plain": Graphs(capture=False), "graph": Graphs(capture=True)}.items():
        fit(
            dataset, run, model=METHODS[name](), accelerator="cuda", graphs=graphs, evaluation=Evaluation(interval=None)
        )
    assert ((weights("plain") - weights("graph")).abs() > 1e-4).double().mean() < 0.05


def test_compiled_and_in_mixed_precision_it_still_learns(dataset):
    fit(dataset, "plain", accelerator="cuda")
    fit(dataset, "fast", accelerator="cuda", graphs=Graphs(compile=True), precision="bf16-mixed")
    assert (weights("plain") - weights("fast")).abs().median() < 1e-3


def test_prefetched_batches_are_those_of_a_table_on_the_device(dataset, monkeypatch):
    fit(dataset, "resident", accelerator="cuda")
    monkeypatch.setattr(prefetch, "_TABLE_SHARE", 0)
    fit(dataset, "prefetched", accelerator="cuda")
    torch.testing.assert_close(weights("resident"), weights("prefetched"), rtol=0, atol=1e-6)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="one GPU")
def test_two_gpus_score_as_one(dataset):
    for devices in (1, 2):
        flags = "--trainer.accelerator", "cuda", "--trainer.strategy", "ddp", "--trainer.devices", devices
        flags += "--trainer.precision", "64-true", "--trainer.default_root_dir", devices
        assert command("fit", "--config", write_config("config.yaml", dataset), *flags).returncode == 0
        assert command("test", "--ckpt_path", "last", *flags).returncode == 0
    one, two = (json.loads(Path(run, "test.json").read_text())["metrics"] for run in "12")
    assert one == pytest.approx(two, abs=1e-6)
