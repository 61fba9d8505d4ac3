"""Where each method's time goes, and how near its update comes to this machine's best matrix product.

python benchmarks/speed.py [CONFIG...] [--threads 1] [--repeats 5] [--device cuda] [--scaling]

On a GPU it also times the update plain, compiled and in mixed precision. Without one, `--device cuda` skips.
"""

import argparse
import os
import resource
import statistics
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from tempfile import TemporaryDirectory

import torch
from pytorch_lightning import Callback
from stopwatch import bare_fit, shipped, spread, timed_fit
from torch.utils.flop_counter import FlopCounterMode

from lit_metarl.callbacks import Evaluation, Graphs
from lit_metarl.core.configs import read_config

#: The updates in a block. Where a method collects or fits now and then, they span one such round.
BLOCKS = {
    "focal/sparse-point-robot-paper": 6,
    "pearl/point-robot-paper": 8,
    "varibad/grid-5x5-paper": 4,
    "focal/sparse-point-robot": 50,
    **dict.fromkeys(["csro/semicircle", "corro/semicircle", "unicorn/semicircle", "borel/semicircle"], 100),
    **dict.fromkeys(["varibad/grid-5x5", "rl2/grid-5x5", "ldm/grid-7x7"], 3),
    "amago/grid-5x5": 3,
    "pearl/point-robot": 150,
    "smac/point-robot": 50,
    "sac/hopper": 100,
    "mbpo/inverted-pendulum": 800,
}


def product_rates(device):
    """GFLOP/s of true-fp32 products, in two shapes and, on a CPU, through both of torch's libraries."""
    products, rates = [torch.nn.functional.linear], []
    if device == "cpu" and torch.backends.mkldnn.is_available():
        products.append(lambda left, right: torch.ops.mkldnn._linear_pointwise(left, right, None, "none", [], ""))
    for rows, width in ((4096, 256), (1024, 1024) if device == "cpu" else (8192, 8192)):
        left, right = torch.rand(rows, width, device=device), torch.rand(width, width, device=device)
        for product in products:
            product(left, right)[0, 0].item()
            started = time.perf_counter()
            for _ in range(repeats := 1 + 2**32 // (rows * width**2)):
                result = product(left, right)
            result[0, 0].item()
            rates.append(repeats * 2 * rows * width**2 / (time.perf_counter() - started) / 1e9)
    return rates


def necessary_work(model, data):
    """FLOP of an update of FOCAL or PEARL, by hand. z enters a first layer once per task, which counts as nothing."""
    latent, rows = model.encoder.latent_size, data.tasks_per_batch * data.rows_per_task

    def weights(network, inputs_left_out=latent):
        first, *later = (layer.weight for layer in network.layers)
        return first[:, inputs_left_out:].numel(), sum(weight.numel() for weight in later)

    def trained(first, later):
        return 2 * first + 3 * later  # Forwards, to the weights, and back to all layers but the first.

    actor, critic, value = map(weights, (model.learner.actor, model.learner.critics[0], model.learner.value))
    # Then the target value, both critics at the policy's action, and the way back through the lower one.
    per_row = trained(*actor) + 2 * trained(*critic) + trained(*value) + sum(value) + 3 * sum(critic)
    encoder = data.tasks_per_batch * data.context_size * trained(*weights(model.encoder.network, 0))
    return 2 * (rows * per_row + encoder)


def _lstm(inputs, input_weights, hidden_weights, *_, **__):
    return 2 * inputs[:-1].numel() * (input_weights.numel() + hidden_weights.numel())


class Work(Callback):
    """Counts the FLOP of the products that updates 3 and 4 make."""

    def __init__(self):
        rules = {
            torch.ops.mkldnn._linear_pointwise: lambda inputs, weight, *_, **__: 2 * inputs.numel() * weight[0],
            torch.ops.aten.mkldnn_rnn_layer: _lstm,
            torch.ops.aten.mkldnn_rnn_layer_backward: lambda *shapes, **_: 2 * _lstm(*shapes),
        }
        self._counter, self.per_update = FlopCounterMode(display=False, custom_mapping=rules), 0

    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step in (2, 3):
            self._counter.__enter__()

    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step in (3, 4):
            self._counter.__exit__(None, None, None)
            self.per_update += self._counter.get_total_flops() / 2


class Evaluating(Callback):
    """Times the config's evaluation, after the blocks. Its share is spread over the updates between two."""

    def __init__(self, settings):
        self.evaluation = Evaluation(**settings)

    def on_train_end(self, trainer, module):
        self.evaluation.setup(trainer, module, "fit")
        started = time.perf_counter()
        self.evaluation.evaluate(trainer, self.evaluation.splits)
        self.per_update = (time.perf_counter() - started) / self.evaluation.interval


def row(config, repeats, device, compiled):
    (model, data), products = shipped(config), []
    bare_fit(*shipped(config), 4, [work := Work()], accelerator=device)
    evaluating = Evaluating(read_config(config).get("evaluation", {}))
    timing = {"block": BLOCKS.get(config, 20), "repeats": repeats, "accelerator": device}
    blocks, _ = timed_fit(
        model, data, between=lambda: products.append(product_rates(device)), extra=[evaluating], **timing
    )
    flop, rates = work.per_update, max(zip(*products, strict=True), key=statistics.median)
    if config.startswith(("focal/", "pearl/")) and config.endswith("-paper"):
        flop = min(flop, necessary_work(model, data))
    shares = [100 * flop / own["update"] / 1e9 / rate for own, rate in zip(blocks, rates, strict=True)]
    sampling, update, whole = (statistics.mean(own[name] for own in blocks) for name in ("sampling", "update", "all"))
    split = [sampling, update, evaluating.per_update, whole - sampling - update]
    cells = [f"`{config}`", spread([1000 * own["all"] for own in blocks], 1), f"{flop / 1e9:.2f}"]
    cells += [f"{statistics.median(rates):.0f}", spread(shares, 0), *(f"{part / sum(split):.0%}" for part in split)]
    faster = {"graphs": Graphs(capture=False)}, {"graphs": Graphs(compile=True)}, {"precision": "bf16-mixed"}
    for settings, wanted in zip(faster, (True, compiled, True), strict=True) if device == "cuda" else ():
        if not wanted:
            cells.append("")
            continue
        cells.append(spread([1000 * own["all"] for own in timed_fit(*shipped(config), **timing | settings)[0]], 1))
    return cells


def print_scaling(config):
    """With ten times the environments, or tasks in a batch. Each size has a process of its own, for its peak memory."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        (seconds, memory), (more_seconds, more_memory) = pool.map(costs, [config] * 2, [1, 10])
    print(f"`{config}`: {more_seconds / seconds:.1f} times the time, and {more_memory / memory:.1f} times the memory")


def costs(config, factor):
    torch.set_num_threads(1)
    (model, data), block = shipped(config), BLOCKS.get(config, 20)
    size = "tasks_per_batch" if "tasks_per_batch" in data.settings else "environments"
    larger = type(data)(**data.settings | {size: factor * getattr(data, size)})
    blocks, _ = timed_fit(model, larger, block=min(block, 25), repeats=3)
    return statistics.median(own["all"] for own in blocks), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("configs", nargs="*", default=list(BLOCKS))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--compile", nargs="*", help="On a GPU, compile only these configs.")
    parser.add_argument("--scaling", action="store_true", help="Compare with ten times the environments or tasks.")
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        return print("Skipped: there is no GPU.")
    torch.set_num_threads(options.threads)
    warnings.simplefilter("ignore")
    names = ["Config", "ms", "GFLOP", "Best GFLOP/s", "% of that", "Sampling", "Update", "Evaluation", "Lightning"]
    names += ["ms, plain", "ms, compiled", "ms, bf16"] * (options.device == "cuda")
    if not options.scaling:
        print("|", " | ".join(names), "|\n" + "|---" * len(names) + "|")
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        for config in options.configs:
            if options.scaling:
                print_scaling(config)
                continue
            compiled = options.compile is None or config in options.compile
            print("|", " | ".join(row(config, options.repeats, options.device, compiled)), "|", flush=True)


if __name__ == "__main__":
    main()
