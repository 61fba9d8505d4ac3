"""Draws docs/goal-maps.png from the runs that on_policy.py left of the three grid-7x7 configs, with seed 0."""

from pathlib import Path

import torch
from matplotlib.figure import Figure

from lit_metarl.core.rollout import episode_return
from lit_metarl.core.settings import rebuild
from lit_metarl.core.storage.checkpoint import RECORD, read_checkpoint
from lit_metarl.data import OnPolicyDataModule
from lit_metarl.evaluation.protocols import Trials
from lit_metarl.methods import LDM, RL2, VariBAD
from lit_metarl.report.trial_figures import draw_goal_map


@torch.no_grad()
def draw(axes, kind):
    path = Path("runs/benchmarks", kind.__name__.lower(), "grid-7x7/0/checkpoints/best.ckpt")
    method = kind.load_from_checkpoint(path).eval()
    data = rebuild(read_checkpoint(path)[RECORD]["config"]["data"], OnPolicyDataModule)
    settings = {"repeats": 1, "episodes": data.episodes, "greedy": True, "context_rows": 0}
    goals, returns = {}, {}
    for split in ("train", "test"):
        trials = Trials(method, data, data.family, torch.tensor(data.split[split]), **settings)
        goals[split], returns[split] = trials.tasks, episode_return(trials.run("online")).sum(dim=1)
    axes.set_title(kind.__name__.replace("2", "²"))
    return draw_goal_map(axes, data.family.size, goals, returns, data.episodes * data.family.horizon)


if __name__ == "__main__":
    figure = Figure(figsize=(13, 4.4), layout="constrained")
    images = [draw(axes, kind) for axes, kind in zip(figure.subplots(1, 3), (RL2, VariBAD, LDM), strict=True)]
    figure.colorbar(images[-1], label="trial return")
    figure.savefig("docs/goal-maps.png", dpi=90)
