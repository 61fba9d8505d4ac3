"""Running the command line in another process."""

import multiprocessing
import os
import runpy
import subprocess
import sys
from tempfile import NamedTemporaryFile

from tests.pages import ROOT

PATIENCE = 400
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["pytorch_lightning.cli", "tensordict", "pytest"])


def environment(variables):
    return os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"} | variables


def command(*arguments, module="lit_metarl", **variables):
    """In a new interpreter, and a process group of its own."""
    return subprocess.run(
        [sys.executable, "-m", module, *map(str, arguments)],
        env=environment(variables),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        start_new_session=True,
        check=False,
    )


def warm_command(*arguments, **variables):
    """The same in a process that has imported torch and Lightning already, which is most of a short run's time."""
    with NamedTemporaryFile("r") as errors:
        process = FORKS.Process(target=_run, args=([*map(str, arguments)], environment(variables), errors.name))
        process.start()
        process.join(PATIENCE)
        process.kill()
        return subprocess.CompletedProcess(arguments, process.exitcode, stderr=errors.read())


def _run(arguments, variables, errors):
    os.setsid()
    os.dup2(os.open(errors, os.O_WRONLY | os.O_APPEND), sys.stderr.fileno())
    os.environ.clear()
    os.environ.update(variables)
    sys.modules["torch"].set_num_threads(1)
    sys.argv[1:] = arguments
    runpy.run_module("lit_metarl", run_name="__main__", alter_sys=True)
