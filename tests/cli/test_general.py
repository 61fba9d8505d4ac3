"""General settings follow from the problem, and its units do not matter."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer

from lit_metarl import InputError, evaluate
from lit_metarl.callbacks import resume_point
from lit_metarl.cli import main
from lit_metarl.core import registry
from lit_metarl.core.configs import read_config
from lit_metarl.core.rules import Problem, Rules
from lit_metarl.core.settings import flatten
from lit_metarl.core.storage.yaml_files import load_yaml
from lit_metarl.envs import GymnasiumFamily
from lit_metarl.workflows import general_settings, score
from tests.on_policy import small_rl2, small_rollouts
from tests.pages import ROOT
from tests.support import fit


class Tank(gymnasium.Env):
    """Fill it to a hidden level. It shows that level's reading and a constant, in any units."""

    observation_space, action_space = (
        gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float64),
        gymnasium.spaces.Box(-1, 1, (1,)),
    )

    def __init__(self, level, unit=1.0, origin=0.0, pay=1.0):
        self.wanted, self.unit, self.origin, self.pay = level, unit, origin, pay

    def seen(self):
        return self.unit * (np.array([self.level, 1.0]) + self.origin)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level = self.np_random.uniform(-1, 1)
        return self.seen(), {}

    def step(self, action):
        self.level += 0.5 * float(action[0])
        return self.seen(), self.pay * (5 - abs(self.level - self.wanted)), self.level > 2.5, False, {}


def tank(horizon=6, **arguments):
    settings = {"env": f"{__name__}:Tank", "task_bounds": [{"level": -1}, {"level": 1}], "horizon": horizon}
    return {"class_path": "lit_metarl.envs.GymnasiumFamily", "init_args": settings | {"arguments": arguments}}


def printed(capsys, *arguments):
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["fit", *arguments, "--print_config"])
    return flatten(load_yaml(capsys.readouterr().out))


def test_the_rules_read_the_family_and_give_way_to_the_user(capsys):
    keys = ["data.environments", "model.learner.discount", "trainer.max_steps", "model.learner.decay_updates"]
    command, budget = (
        ["-c", "rl2", "--data.family", json.dumps(tank(100))],
        registry.methods()["rl2"].layer["general"]["budget"],
    )
    chosen, length = printed(capsys, *command), round(budget / (32 * 200))
    assert [chosen[key] for key in keys] == [32, 0.975, length, length]
    Path("mine.yaml").write_text(
        "trainer: {max_steps: 7e1}\nmodel: {init_args: {learner: {init_args: {discount: 0.5}}}}"
    )
    chosen = printed(capsys, *command, "-c", "mine.yaml", "--data.environments=16")
    assert [chosen[key] for key in keys] == [16, 0.5, 70, 70]
    assert printed(capsys, "-c", "rl2", "--data.family=grid-5x5")["model.learner.entropy_weight"] > 0


def test_a_run_says_what_was_chosen_and_keeps_it_when_it_is_extended(capsys):
    command = ["fit", "-c", "rl2", "--data.family", json.dumps(tank()), "--trainer.default_root_dir=run"]
    command += ["--data.environments=8", "--data.task_count=10", "--plots.interval=null", "--evaluation.repeats=1"]
    for steps in (2, 3):
        main([*command, f"--trainer.max_steps={steps}"])
    assert "For episodes of up to 6 steps" in capsys.readouterr().out
    saved = flatten(read_config("run/config.yaml"))
    assert (saved["trainer.max_steps"], saved["model.learner.decay_updates"], saved["model.learner.discount"]) == (
        3,
        2,
        0.9,
    )

    later = score("run", tasks=[{"level": 0.25}, {"level": 3}])
    assert [(entry["parameters"], entry["trained_on"]) for entry in later.tasks] == [([0.25], False), ([3], False)]
    assert later.metrics["online/new/return"] == pytest.approx(
        np.mean([entry["online/return"] for entry in later.tasks])
    )
    with pytest.raises(InputError, match="Give each the keys level"):
        score("run", tasks=[{"levle": 1}])


def test_every_rule_is_used_and_stated():
    rules = {name for name, value in vars(Rules).items() if isinstance(value, property) and name[0] != "_"}
    used = {
        word.strip("$,}")
        for path in (ROOT / "configs").glob("**/*.yaml")
        for word in path.read_text().split()
        if "$" in word
    }
    assert used == rules
    for horizon in (1, 10, 1000):
        for name in registry.own_methods():
            assert "$" not in json.dumps(read_config(name).for_problem(Problem(horizon), {})[0])


SMALL = {
    "rl2": {"environments": 8},
    "varibad": {"environments": 16},
    "ldm": {"environments": 24},
    "pearl": {"warm_up_episodes": 1, "context_size": 4},
    "sac": {"warm_up_steps": 20},
}


@pytest.mark.parametrize("name", SMALL)
def test_other_units_give_the_same_agent(name):
    def actions(**units):
        family = GymnasiumFamily(**tank(**units)["init_args"])
        model, data, steps = general_settings(name, family=family, task_count=10, max_steps=2, **SMALL[name])
        Trainer(max_steps=steps, accelerator="cpu", barebones=True).fit(model, datamodule=data)
        steps = evaluate(model, family, repeats=2, episodes=2).transitions
        return steps["action"][..., 0].where(steps["mask"], 0)

    plain = actions()
    assert plain.std() > 0.003
    for units in ({"unit": 1000, "origin": 3, "pay": 0.001}, {"unit": 0.001, "origin": -3, "pay": 1000}):
        torch.testing.assert_close(actions(**units), plain, atol=0.02 * float(plain.std()), rtol=0)


def test_a_run_that_began_in_its_own_units_goes_on_in_them():
    def train(run, steps, **settings):
        data = small_rollouts(**settings)
        return fit(None, run, model=small_rl2(), data=data, steps=steps, ckpt_path=resume_point(run)).model.state_dict()

    train("run", 2, standardise=[])
    torch.testing.assert_close(train("run", 4), train("whole", 4, standardise=[]), rtol=0, atol=0)
    assert "scale.shift" in train("new", 1)
