"""What ships with the package. It is written out, since importing the methods and families would take seconds."""

import csv
from collections.abc import Iterator
from itertools import groupby

from lit_metarl.core.storage.configs import SHIPPED, shipped_names

#: By the name of their configs: the class, what it learns from, and its idea.
METHODS = {
    "focal": ("FOCAL", "logs", "Embeds a task's logs by metric learning"),
    "csro": ("CSRO", "logs", "Also hides the behaviour policy from the encoder"),
    "corro": ("CORRO", "logs", "Contrasts transitions with those of other tasks"),
    "unicorn": ("UNICORN", "logs", "Also reconstructs outcomes from the latent"),
    "borel": ("BOReL", "logs", "Learns to explore, from logs relabelled with beliefs"),
    "smac": ("SMAC", "logs, then replay", "Goes on online, with rewards that it labels itself"),
    "pearl": ("PEARL", "replay", "Explores by sampling from a posterior"),
    "varibad": ("VariBAD", "rollouts", "Acts on a VAE's belief, uncertainty included"),
    "rl2": ("RL2", "rollouts", "A recurrent policy, trained on whole trials"),
    "ldm": ("LDM", "rollouts", "Also trains in tasks that it imagines"),
    "mbpo": ("MBPO", "replay", "SAC on short rollouts of a learned model"),
    "sac": ("SAC", "replay", "For one task, or as an oracle in many"),
    "task-oracle": ("TaskOracle", "rollouts", "An oracle that is told the task"),
    "belief-oracle": ("BeliefOracle", "rollouts", "An oracle that is given the exact posterior"),
    "task-blind": ("TaskBlind", "rollouts", "Infers nothing"),
    "expert": ("TaskBlind", "rollouts", "The same, trained on one task"),
    "offline-oracle": ("OfflineOracle", "logs", "An oracle that is told the task"),
    "offline-blind": ("OfflineBlind", "logs", "Infers nothing"),
}
#: By name: what a task is.
FAMILIES = {
    "point-robot": "A goal in a square",
    "sparse-point-robot": "A goal on a semicircle, which pays only nearby",
    "point-robot-wind": "A wind on the way to a fixed goal",
    "semicircle": "A goal on a semicircle",
    "sparse-semicircle": "The same, paid only nearby, in longer episodes",
    "t2da-point-robot": "A goal in a square, from the origin, as in T2DA's dataset",
    "grid-5x5": "A hidden goal cell",
    "grid-7x7": "The same, with whole rings of cells held out",
    "cheetah-vel": "A speed to run at",
    "cheetah-dir": "Forwards or backwards",
    "ant-dir": "A direction to run in",
    "ant-goal": "A place to go to",
    "humanoid-dir": "A direction to run in",
    "walker-params": "The body's masses, damping and friction",
    "hopper-params": "The body's masses, damping and friction",
} | dict.fromkeys(
    ["inverted-pendulum", "inverted-double-pendulum", "hopper", "walker", "cheetah", "ant", "humanoid"],
    "Gymnasium's single task",
)


def measured() -> dict[str, dict[str, str]]:
    """By config: a `metric`, its mean `score` over so many `seeds`, any `oracle`'s, and the `seconds` of training."""
    with (SHIPPED / "measured.csv").open(encoding="utf-8", newline="") as file:
        return {row.pop("config"): row for row in csv.DictReader(file)}


def configs_by_method() -> Iterator[tuple[str, list[str]]]:
    for method, names in groupby(shipped_names(), lambda name: name.partition("/")[0]):
        yield method, [name.partition("/")[2] for name in names]
