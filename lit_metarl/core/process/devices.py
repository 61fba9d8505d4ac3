"""The devices and strategies that runs can have, and the arithmetic that they need there."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import SLURMEnvironment
from pytorch_lightning.strategies import DDPStrategy, DeepSpeedStrategy, SingleDeviceStrategy

from lit_metarl.core.errors import InputError, listing

_PRECISIONS = ("32-true", "64-true", "bf16-mixed")


def usable_accelerator(given: Any) -> Any:
    """Lightning's `auto` would also take Apple's MPS or a TPU."""
    return ("cuda" if torch.cuda.is_available() else "cpu") if given == "auto" else given


def check_device(device: torch.device) -> None:
    # MPS has no float64, and draws integers of 32 bits, which the random streams cannot use.
    if device.type not in ("cpu", "cuda"):
        raise InputError(f"The device {device.type} is not supported. Set the accelerator or device to cpu or cuda.")


def check_trainer(trainer: Trainer) -> None:
    strategy = trainer.strategy
    check_device(strategy.root_device)
    if trainer.precision not in _PRECISIONS:
        raise InputError(f"trainer.precision cannot be {trainer.precision}. Use {listing(_PRECISIONS)}.")
    if isinstance(strategy, SingleDeviceStrategy):
        return
    if not isinstance(strategy, DDPStrategy) or isinstance(strategy, DeepSpeedStrategy):
        raise InputError(
            f"trainer.strategy {type(strategy).__name__} is not supported, as updates need whole networks on every "
            "device. Use ddp, or one device."
        )
    # Nothing public tells ddp from ddp_spawn. They share a class, and those of their launchers are private.
    if strategy._start_method != "popen":
        raise InputError(
            "trainer.strategy starts its processes as ddp_spawn and ddp_notebook do, which is not supported. "
            "Use ddp from a script, or one device."
        )
    cluster, wanted = strategy.cluster_environment, trainer.num_devices * trainer.num_nodes
    if isinstance(cluster, SLURMEnvironment) and cluster.world_size() != wanted:
        raise InputError(
            f"This SLURM job has {cluster.world_size()} task(s), but devices and num_nodes ask for {wanted}. "
            f"Start it with srun and --ntasks-per-node={trainer.num_devices}, or change those."
        )


@contextmanager
def exact_arithmetic(device: torch.device) -> Iterator[None]:
    """On a GPU: true fp32, and kernels that repeat their results. Torch's own settings come back afterwards.

    By default cuDNN runs whole sequences in TF32, so a policy would learn from other latents than it acts on. The
    trainer's `benchmark` asks for speed over repeatability, and gets it.
    """
    if device.type != "cuda":
        yield
        return
    cudnn = torch.backends.cudnn
    tf32, switch = cudnn.allow_tf32, not (cudnn.benchmark or torch.are_deterministic_algorithms_enabled())
    cudnn.allow_tf32 = False
    if switch:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        cudnn.allow_tf32 = tf32
        if switch:
            torch.use_deterministic_algorithms(False)
