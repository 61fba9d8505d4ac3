"""Sends damaged files through every reader. Each must be read, or refused by name, within 10 s and 1 GiB.

python benchmarks/mutated_files.py [count [first]]

The cases run in a process of their own, so that a crash or a hang is counted and the rest go on.
"""

import contextlib
import multiprocessing
import os
import resource
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests import mutations

SECONDS, BYTES = 10, 2**30


def work(folder, numbers, pipe):
    os.chdir(folder)
    originals = mutations.write_originals(folder)
    for root, _ in originals.values():  # Libraries load, and start their threads.
        mutations.read_everything(root)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 4 * BYTES,) * 2)
    start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    pipe.send(list(originals))
    for number in numbers:
        started = time.perf_counter()
        try:
            ((_, outcome),) = mutations.outcomes(originals, [number])
        except Exception as error:
            outcome = f"FAILED: {error!r:.300}"
        peaks = (resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        if (grown := (max(peaks) - start) * 1024) > BYTES:
            return pipe.send((f"FAILED: took {grown >> 20} MiB", 0, 0))
        pipe.send((outcome, time.perf_counter() - started, grown))


def main(count=100_000, first=0):
    numbers, tally, slowest, largest = range(first, first + count), Counter(), 0, 0
    while numbers:
        ours, theirs = multiprocessing.Pipe()
        with TemporaryDirectory() as folder:
            (worker := multiprocessing.Process(target=work, args=(folder, numbers, theirs))).start()
            theirs.close()
            kinds, alive = ours.recv(), True
            while numbers and alive:
                result = None
                with contextlib.suppress(EOFError):
                    result = ours.recv() if ours.poll(SECONDS) else ("FAILED: hung", 0, 0)
                outcome, seconds, grown = result or ("FAILED: crashed", 0, 0)
                kind, alive = kinds[numbers[0] % len(kinds)], seconds > 0
                if outcome.startswith("FAILED"):
                    print(f"case {numbers[0]}, {kind}: {outcome}", flush=True)
                tally[kind, outcome.partition(":")[0]] += 1
                numbers, slowest, largest = numbers[1:], max(slowest, seconds), max(largest, grown)
            worker.kill()
            worker.join()
    for kind in kinds:
        print(f"{kind:<20}", *(f"{tally[kind, outcome]:>6} {outcome}" for outcome in ("read", "refused", "FAILED")))
    print(f"The slowest took {slowest:.2f} s. Memory grew by at most {largest >> 20} MiB.")
    sys.exit(any(outcome == "FAILED" for _, outcome in tally))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
