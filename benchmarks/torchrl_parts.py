"""What TorchRL's parts would cost in place of the two that we keep by hand, beside the update that they serve.

python benchmarks/torchrl_parts.py
"""

import os
import statistics
import time
from tempfile import TemporaryDirectory

import torch
from stopwatch import shipped, timed_fit
from torchrl.data import LazyTensorStorage, TensorDictReplayBuffer
from torchrl.modules import TanhNormal

from lit_metarl import Stream
from lit_metarl.data.buffers.replay import ReplayBuffer
from lit_metarl.nn.policies import TanhGaussian

CONFIG = "pearl/point-robot"


def milliseconds(call):
    def once():
        started = time.perf_counter()
        call()
        return 1000 * (time.perf_counter() - started)

    return statistics.median(once() for _ in range(200))


def sampling(data):
    """An update's context and transitions. TorchRL's buffer is one ring, so each task needs its own."""
    count, stream = len(data.split["train"]), Stream(0)
    ours = ReplayBuffer(data.spec, count, 1000)
    ours.add(
        torch.arange(1000 * count) % count, torch.rand(1000 * count, 2 * data.spec.sizes[0] + data.spec.sizes[1] + 2)
    )
    theirs = [TensorDictReplayBuffer(storage=LazyTensorStorage(1000)) for _ in range(count)]
    for task, buffer in enumerate(theirs):
        buffer.extend(ours.everything(task).clone())
    tasks, sizes = torch.arange(data.tasks_per_batch), (data.context_size, data.rows_per_task)
    return (
        lambda: [ours.sample(tasks, rows, stream) for rows in sizes],
        lambda: [torch.stack([theirs[task].sample(rows) for task in tasks.tolist()]) for rows in sizes],
    )


def distributions(data):
    """An update's two samples with their log probabilities, and the gradient of one."""
    mean, log_std = torch.zeros(2, data.tasks_per_batch, data.rows_per_task, data.spec.action_size).requires_grad_()
    stream = Stream(0)

    def theirs():
        policy = TanhNormal(mean, log_std.exp())
        return (action := policy.rsample()), policy.log_prob(action)

    def update(draw):
        with torch.no_grad():
            draw()
        torch.autograd.grad(sum(part.sum() for part in draw()), [mean, log_std])

    return lambda: update(lambda: TanhGaussian(mean, log_std).rsample(stream)), lambda: update(theirs)


def main():
    torch.set_num_threads(1)
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        model, data = shipped(CONFIG)
        blocks, _ = timed_fit(model, data, block=150, repeats=3)
    update = 1000 * statistics.median(block["all"] for block in blocks)
    print(f"An update of {CONFIG} takes {update:.1f} ms.")
    for part in (sampling, distributions):
        ours, theirs = map(milliseconds, part(data))
        print(
            f"{part.__name__}: ours {ours:.2f} ms, TorchRL's {theirs:.2f} ms, which adds {(theirs - ours) / update:.0%}"
        )


if __name__ == "__main__":
    main()
