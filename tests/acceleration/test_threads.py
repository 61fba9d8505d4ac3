import os

import pytest
import torch
from pytorch_lightning.callbacks import LambdaCallback

from lit_metarl.callbacks import Evaluation
from lit_metarl.envs import CheetahVel
from lit_metarl.nn import MeanEncoder
from tests.off_policy import small_replay, small_sac
from tests.support import fit, small_data, small_focal

RUNS = {
    "small": lambda logs: (small_focal(), small_data(logs)),
    "large": lambda logs: (small_focal(encoder=MeanEncoder(3, [1024, 1024])), small_data(logs, context_size=256)),
    "simulated": lambda logs: (small_sac(), small_replay(CheetahVel(horizon=3))),
}


@pytest.mark.parametrize(
    ("run", "asked", "threads"), [("small", False, 1), ("small", True, 2), ("large", False, 2), ("simulated", False, 2)]
)
def test_only_a_small_model_is_held_to_one_thread(dataset, request, run, asked, threads):
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.pop(name, None)
    os.environ.update({"OMP_NUM_THREADS": "2"} if asked else {})
    request.addfinalizer(lambda: torch.set_num_threads(1))
    torch.set_num_threads(2)
    seen, (model, data) = [], RUNS[run](dataset)
    note = LambdaCallback(on_train_start=lambda *_: seen.append(torch.get_num_threads()))
    fit(None, model=model, data=data, steps=1, extra=[note], evaluation=Evaluation(interval=None))
    assert (seen, torch.get_num_threads()) == ([threads], 2)
