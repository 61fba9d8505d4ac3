"""Runs the GPU tests and the speed benchmark on one card, and prints tables for docs/devices.md.

python benchmarks/gpu_check.py [--seconds 460] [--device cuda]

It ends within the given time. What has not finished by then is named, and makes the check fail, as a failed test does.
`--device cpu` tries this script itself, with the tests skipped.
"""

import argparse
import os
import subprocess
import sys
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

import psutil
import torch

ROOT = Path(__file__).parents[1]
#: Compiling takes up to minutes for each, so only these are also timed compiled.
COMPILED = ["focal/sparse-point-robot", "sac/hopper"]
_TESTS_SHARE = 0.45


def run(arguments, seconds):
    """Its output so far, and whether it ended well in time."""
    variables = os.environ | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen(
        [sys.executable, *arguments], cwd=ROOT, env=variables, stdout=subprocess.PIPE, text=True
    ) as job:
        try:
            return job.communicate(timeout=seconds)[0], job.returncode == 0
        except subprocess.TimeoutExpired:
            for process in [*psutil.Process(job.pid).children(recursive=True), job]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            return f"{job.communicate()[0]}\nOut of time after {seconds:.0f} s.", False


def tests(seconds):
    workers = min(os.cpu_count(), 8)  # They are small, so they share the card.
    with TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        output, passed = run(["-m", "pytest", "tests/test_gpu.py", f"-n={workers}", f"--junitxml={report}"], seconds)
        cases = list(ElementTree.parse(report).iter("testcase")) if report.exists() else []
    outcomes = defaultdict(Counter)
    for case in cases:
        kinds = {part.tag for part in case}
        outcome = "failed" if kinds & {"failure", "error"} else "skipped" if "skipped" in kinds else "passed"
        outcomes[case.get("name").partition("[")[0].removeprefix("test_").replace("_", " ")][outcome] += 1
    print("" if passed else output, "| Test | Passed | Failed | Skipped |", "|---|---|---|---|", sep="\n")
    for name, counts in sorted(outcomes.items()):
        print(f"| {name} | {counts['passed']} | {counts['failed']} | {counts['skipped']} |")
    return passed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("configs", nargs="*", help="By default all that speed.py times.")
    parser.add_argument("--seconds", type=float, default=460)
    parser.add_argument("--device", default="cuda", choices=["cpu", "cuda"])
    options, started = parser.parse_args(), time.monotonic()
    if options.device == "cuda" and not torch.cuda.is_available():
        sys.exit("There is no CUDA device, or this torch was built without CUDA.")
    print(f"{torch.cuda.get_device_name() if options.device == 'cuda' else 'A CPU'}, torch {torch.__version__}")
    passed = tests(_TESTS_SHARE * options.seconds)
    speed = [
        "benchmarks/speed.py",
        *options.configs,
        f"--device={options.device}",
        "--repeats=2",
        "--compile",
        *COMPILED,
    ]
    table, timed = run(speed, options.seconds - (time.monotonic() - started))
    print(f"\n{table}\nThat took {time.monotonic() - started:.0f} s.")
    sys.exit(0 if passed and timed else 1)


if __name__ == "__main__":
    main()
