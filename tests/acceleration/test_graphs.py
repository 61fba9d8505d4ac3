"""What a GPU needs of a run, as far as a CPU can check it."""

import contextlib
from functools import partial

import pytest
import torch
from pytorch_lightning import Callback
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from lit_metarl import InputError
from lit_metarl.acceleration import fast_path
from lit_metarl.acceleration.rehearsal import HostRoundTrip, NoRoundTrips
from lit_metarl.acceleration.traced import traced
from lit_metarl.callbacks import Evaluation, Graphs, resume_point
from lit_metarl.core.random import Stream
from lit_metarl.data.datasets import prefetch
from lit_metarl.envs import DiscretePointRobot
from lit_metarl.envs.registry import make_family
from lit_metarl.learners import AWAC, BRAC, IQL, SoftActorCritic
from lit_metarl.methods import OfflineOracle
from lit_metarl.needs import Logs
from lit_metarl.nn import MeanEncoder
from tests.off_policy import small_pearl, small_rounds
from tests.support import METHODS, Crash, SpreadLoss, assert_same_run, fit, load, metric_rows, small_data, small_focal

QUICK = ("csro", "sac per task")
UNCOMPILED = partial(Graphs, capture=True, compile=False)
NEVER = {"evaluation": Evaluation(interval=None)}
#: In float32, Adam turns a gradient that is all rounding, such as that of the bias of FOCAL's z, into a whole step.
IN_FLOAT64 = NEVER | {"precision": "64-true"}


class NoStrayTensor(TorchDispatchMode):
    """With `meta` as torch's default device, a tensor that was made without naming one lands there."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        assert not any(torch.is_tensor(part) and part.is_meta for part in tree_leaves(result)), operation
        return result


class Watch(Callback):
    def on_train_start(self, trainer, module):
        def watched(*arguments):
            with torch.device("meta"), NoStrayTensor(), NoRoundTrips():
                return update(*arguments)

        update, module.update = module.update, watched
        # Their state is torch's affair, and RMSprop counts its steps on the host.
        for optimiser in trainer.optimizers:
            optimiser.step = lambda closure=None: None


@pytest.mark.parametrize("name", METHODS)
def test_an_update_neither_waits_for_the_device_nor_strays_from_it(dataset, name):
    assert fit(dataset, model=METHODS[name](), extra=[Watch()], steps=8, **NEVER).model.updates == 8


@pytest.mark.parametrize(
    ("slip", "error"),
    [
        (lambda latents: latents.sum() * float(latents[0, 0].detach()), HostRoundTrip),
        (lambda latents: latents[latents > 0].sum(), HostRoundTrip),
        (lambda latents: latents.sum() * len(latents.tolist()), HostRoundTrip),
        (lambda latents: latents.sum() + torch.zeros(()), AssertionError),
    ],
)
def test_that_check_can_fail(dataset, monkeypatch, slip, error):
    monkeypatch.setattr(SpreadLoss, "forward", lambda self, latents, tasks: slip(latents))
    with pytest.raises(error):
        fit(dataset, model=small_focal(encoder_loss=SpreadLoss()), extra=[Watch()], **NEVER)
    with pytest.raises(InputError, match="cannot be recorded") if error is HostRoundTrip else contextlib.nullcontext():
        fit(
            dataset,
            "recorded",
            model=small_focal(encoder_loss=SpreadLoss()),
            graphs=UNCOMPILED(),
            steps=1,
            **NEVER,
        )


def test_an_lstm_is_recorded_step_by_step_where_there_is_no_onednn(dataset, monkeypatch):
    """As on a GPU."""
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    for run, graphs in {"plain": Graphs(), "run": UNCOMPILED()}.items():
        fit(dataset, run, model=METHODS["recurrent pearl"](), graphs=graphs, steps=3, **IN_FLOAT64)
    assert_near("run", "plain")


def assert_near(first, second):
    torch.testing.assert_close(load(first)["state_dict"], load(second)["state_dict"], rtol=1e-6, atol=1e-7)


def test_a_recorded_run_resumes_exactly(dataset):
    def train(run, **settings):
        fit(dataset, run, model=METHODS["offline oracle"](), graphs=UNCOMPILED(), **settings)

    train("whole")
    with pytest.raises(ZeroDivisionError):
        train("broken", extra=[Crash(7)])
    train("broken", ckpt_path=resume_point("broken"))
    assert_same_run("whole", "broken")


@pytest.mark.parametrize(
    ("name", "backend"),
    [
        *((name, None) for name in QUICK),
        ("sac", "aot_eager"),
        *(pytest.param(name, "aot_eager", marks=pytest.mark.slow) for name in METHODS if name != "sac"),
        *(pytest.param(name, "inductor", marks=pytest.mark.slow) for name in ("focal", "sac")),
    ],
)
def test_what_a_gpu_would_launch_is_the_plain_run(dataset, monkeypatch, name, backend):
    monkeypatch.setattr(fast_path, "traced", lambda function, device, **_: traced(function, device, backend))
    fit(dataset, "plain", model=METHODS[name](), **IN_FLOAT64)
    fit(dataset, model=METHODS[name](), graphs=UNCOMPILED(), **IN_FLOAT64)
    assert_near("run", "plain")


class Products(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.types = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        if operation.overloadpacket in (torch.ops.aten.addmm, torch.ops.aten.bmm, torch.ops.aten.linear):
            self.types.add((args[1].shape[-1], result.shape[-1], result.dtype))
        return result


@pytest.mark.parametrize(
    "make",
    [
        lambda: small_focal(encoder=MeanEncoder(3, [16, 16])),
        lambda: OfflineOracle(learner=SoftActorCritic(hidden_sizes=[16, 16])),
    ],
)
def test_mixed_precision_narrows_only_the_products_between_hidden_layers(dataset, make):
    full = fit(dataset, "full", model=make(), steps=3, **NEVER)
    with Products() as products:
        trainer = fit(dataset, "mixed", model=make(), steps=3, precision="bf16-mixed", **NEVER)
    assert {tuple(shape) for *shape, kind in products.types if kind == torch.bfloat16} == {(16, 16)}
    losses = [float(metric_rows(run)[-1]["loss/critics"]) for run in ("full", "mixed")]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)
    assert not all(map(torch.equal, full.model.parameters(), trainer.model.parameters()))
    with Products() as products:
        trainer.test(trainer.model, datamodule=trainer.datamodule, verbose=False)
    assert {kind for *_, kind in products.types} == {torch.float32}


@pytest.mark.parametrize(
    "name", ["point-robot", "sparse-point-robot", "point-robot-wind", "sparse-semicircle", "grid-7x7"]
)
def test_a_tensor_family_steps_on_the_device_of_its_tasks(name):
    family = make_family(name)
    tasks = family.task_list().to("meta", torch.float32)
    with NoRoundTrips():
        observation = family.reset(tasks, Stream(0))
        step = family.step(tasks.new_zeros(len(tasks), family.action_size))
    assert all(part.is_meta for part in (observation, *step.values(), *family.state.values()))


def test_batches_are_the_same_from_a_copy_of_the_table_and_when_prefetched(dataset, monkeypatch):
    monkeypatch.setattr(prefetch, "_ROWS_AT_ONCE", 100)
    data, cpu = small_data(dataset), torch.device("cpu")
    data.setup("fit")
    prefetched = prefetch.Prefetched(lambda step: data.training_batch(0, step, Logs(extra_batches=2)), cpu)
    for step in (0, 1, 2, 7):
        expected = data.training_batch(0, step, Logs(extra_batches=2))
        assert (prefetched(step) == expected).all()
        assert (data.training_batch(0, step, Logs(extra_batches=2), data.sampler.on(cpu)) == expected).all()
    with NoRoundTrips():
        batch = data.training_batch(0, 0, Logs(extra_batches=2), data.sampler.on(torch.device("meta")))
    assert all(part.is_meta for part in batch.values(include_nested=True, leaves_only=True))


@pytest.mark.parametrize("learner", [BRAC, SoftActorCritic, IQL, AWAC])
def test_a_discrete_update_neither_waits_for_the_device_nor_strays_from_it(learner):
    model, data = small_pearl(learner=learner(hidden_sizes=[8])), small_rounds(DiscretePointRobot(horizon=4))
    assert fit(None, model=model, data=data, extra=[Watch()], steps=2, **NEVER).model.updates == 2
