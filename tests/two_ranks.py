"""Trains every small method on two ranks, each in a folder of its name. One launch saves the ranks' start-up.

They run as if `acceleration/` had been deleted, and are then compared with one rank that has it.
Given names after the dataset, they train those alone, and turn fast at update 3.
"""

import atexit
import contextlib
import os
import sys
from pathlib import Path

if __name__ == "__main__" and not sys.argv[2:]:
    sys.modules["lit_metarl.acceleration"] = None

from lit_metarl.callbacks import Checkpoints, Evaluation
from lit_metarl.envs import HopperParams
from tests.off_policy import small_replay, small_sac
from tests.on_policy import small_rollouts, small_varibad
from tests.support import METHODS, SaveEachRank, data_for, fit

#: On a simulator whose episodes end early.
HOPPING = {"hopping sac": (small_sac, small_replay), "hopping varibad": (small_varibad, small_rollouts)}


def sparingly():
    """Evaluations and checkpoints are most of the collectives, and each is like the next."""
    return {"evaluation": Evaluation(interval=12, repeats=2, episodes=2), "checkpoints": Checkpoints(interval=None)}


def parts(name, dataset):
    if name in HOPPING:
        make, rollouts = HOPPING[name]
        return {"model": make(), "data": rollouts(HopperParams(horizon=30), task_count=11, rollout_steps=7)}
    return {"model": (model := METHODS[name]()), "data": data_for(model, dataset)}


def turn_fast():
    """As a run does by default, but sooner."""
    from lit_metarl.acceleration import fast_path, replay

    def noted(*arguments, original=replay.Replay.__call__, **options):
        Path(f"replayed-{os.environ['RANK']}").touch()
        return original(*arguments, **options)

    fast_path.first_fast_update, replay.Replay.__call__ = lambda *_: 3, noted


def note_threads():
    names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
    Path(f"threads-{os.environ['RANK']}.txt").write_text("".join(names))


if __name__ == "__main__":
    atexit.register(note_threads)  # The first to be registered is the last to run.
    if sys.argv[2:]:
        turn_fast()
    for name in sys.argv[2:] or [*METHODS, *HOPPING]:
        Path(name).mkdir(exist_ok=True)
        with contextlib.chdir(name):
            settings = {"precision": "64-true", "devices": 2, "steps": 4 if name in HOPPING else 12}
            fit(None, "two", **parts(name, sys.argv[1]), extra=[SaveEachRank()], **sparingly(), **settings)
