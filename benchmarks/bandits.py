"""Scores the classical agents in the test tasks that the bandits' configs have.

python benchmarks/bandits.py
"""

from lit_metarl import evaluate
from lit_metarl.data.simulated import TaskChoice
from lit_metarl.envs.registry import make_family
from lit_metarl.methods import UCB, Greedy, Thompson

#: The length of each list, and its validation and test tasks.
SPLITS = {
    "bandit-5x10": (30_000, 2000, 10_000),
    "bandit-5x100": (30_000, 2000, 10_000),
    "gaussian-bandit": (10_000, 300, 2000),
}

if __name__ == "__main__":
    for name, (count, val, test) in SPLITS.items():
        tasks, split = TaskChoice(None, count, None, val, test, shuffle=True, seed=0).resolve(
            family := make_family(name)
        )
        for agent in (Greedy, Thompson, UCB):
            scores = evaluate(agent(family), family, parameters=tasks[split["test"]], repeats=1)
            print(name, agent.__name__, *(f"{key} {scores[key]:.2f}" for key in ("return", "regret", "oracle_return")))
