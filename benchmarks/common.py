"""What the benchmarks share."""

import csv
import io
import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

#: GFLOP/s of `product_rate` on the two Zen 3 cores where the original code bases were timed.
REFERENCE_RATE = 82
#: The same by number of threads.
REFERENCE_RATES = {1: 45, 2: REFERENCE_RATE}


def command(*arguments):
    subprocess.run([sys.executable, "-m", "lit_metarl", *map(str, arguments)], check=True, capture_output=True)


def find_problems():
    """Let commands import problems.py, and the other modules here."""
    os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parent), *filter(None, [os.getenv("PYTHONPATH")])])


def timed_command(*arguments):
    """How long it takes, on this process's number of threads, here and at the reference rate."""
    import torch

    threads = torch.get_num_threads()
    os.environ["OMP_NUM_THREADS"] = str(threads)
    rate, started = product_rate(), time.perf_counter()
    command(*arguments)
    seconds, rate = time.perf_counter() - started, (rate + product_rate()) / 2
    scaled = seconds * rate / REFERENCE_RATES[threads]
    return {"threads": threads, "seconds": round(seconds), "gflops": round(rate), "reference_seconds": round(scaled)}


def add_result(name, row):
    with (Path(__file__).parent / "results" / name).open("a", newline="") as file:
        writer = csv.DictWriter(file, list(row), lineterminator="\n")
        if not file.tell():
            writer.writeheader()
        writer.writerow(row)


def product_rate(repeats=200):
    """GFLOP/s of torch.mm on 4096×256 by 256×256, in fp32."""
    import torch

    left, right = torch.ones(4096, 256), torch.ones(256, 256)
    torch.mm(left, right)
    started = time.perf_counter()
    for _ in range(repeats):
        torch.mm(left, right)
    return repeats * 2 * 4096 * 256 * 256 / (time.perf_counter() - started) / 1e9


def write_authors_folder(root, files=50, tasks=100, rows=200, noise=0.5):
    """Sparse point robot logs as FOCAL's collector leaves them, written without lit_metarl.

    NumPy 1 pickles with its mix of types, episodes of 200 steps, stray files and no manifest.
    """
    generator = np.random.default_rng(0)
    for task, angle in enumerate(np.linspace(0, np.pi, tasks)):
        folder, goal = Path(root, f"goal_idx{task}"), np.array([np.cos(angle), np.sin(angle)])
        (folder / "tb").mkdir(parents=True)
        (folder / "actor_step4800.pkl").write_bytes(b"not an episode")
        cells = np.empty((files, rows, 4), dtype=object)
        positions = np.zeros((files, 2), dtype=int)
        for row in range(rows):
            actions = np.clip((goal - positions) / 0.1, -1, 1) + generator.normal(0, noise, (files, 2))
            actions = np.clip(actions, -1, 1).astype(np.float32)
            moved = positions + 0.1 * actions.astype(np.float64)
            for column, values in enumerate([positions, actions, -np.linalg.norm(moved - goal, axis=1), moved]):
                cells[:, row, column] = np.fromiter(values, object, files)
            positions = moved
        for number, episode in enumerate(cells):
            file = io.BytesIO()
            np.lib.format.write_array_header_1_0(file, {"descr": "|O", "fortran_order": False, "shape": (rows, 4)})
            file.write(pickle.dumps(episode, protocol=3).replace(b"numpy._core.", b"numpy.core."))
            (folder / f"trj_evalsample{number}_step4800.npy").write_bytes(file.getvalue())
    return Path(root)
