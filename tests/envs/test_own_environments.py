"""A user's environment behaves as it does outside, or is refused with the reason."""

import copy
import functools
import json
import pickle
import sys
from contextlib import nullcontext
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers

from lit_metarl import InputError, load_agent
from lit_metarl.core.random import Stream
from lit_metarl.data import OnPolicyDataModule
from lit_metarl.data.datasets.tasks import check_action_units
from lit_metarl.envs import GymnasiumEnv, GymnasiumFamily
from lit_metarl.workflows import collect_from
from tests.envs.test_mujoco import episode
from tests.on_policy import ON_POLICY
from tests.processes import command
from tests.support import fit, small_trainer

GOALS = [{"goal": goal / 4} for goal in range(1, 6)]


class Slider(gymnasium.Env):
    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Box(-1, 1, (1,))

    def __init__(self, goal=0.0, **attributes):
        vars(self).update(attributes, goal=goal)

    def set_task(self, task):
        vars(self).update(task)

    def start(self):
        return 0.3

    def show(self):
        return np.float32([self.position])

    def reset(self, *, seed=None, options=None):
        self.position, self.steps = self.start(), 0
        return self.show(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.position += 0.2 * float(np.ravel(action)[-1])
        self.steps += 1
        return self.show(), -abs(self.position - self.goal), *self.ending()

    def ending(self):
        return False, False, {}


def slider(**parts):
    return type("Own", (Slider,), parts)


def family(env, **settings):
    return GymnasiumFamily(env, **{"tasks": GOALS, "horizon": 4} | settings)


def data(env, **settings):
    return OnPolicyDataModule(family(env, **settings), environments=4, val_tasks=[0], test_tasks=[3])


def trained(env, run="run"):
    return fit(None, run, model=ON_POLICY["rl2"](), data=data(env), steps=2)


gymnasium.register("lab/Rail-v0", Slider, max_episode_steps=4)
sys.modules["own_environments"] = sys.modules[__name__]


@pytest.mark.filterwarnings("ignore:.*latest versioned")
@pytest.mark.parametrize(
    "env",
    [
        *("own_environments:lab/Rail", "lab/Rail-v0", "own_environments:Slider", "own_environments.Slider"),
        *(Slider, lambda goal: wrappers.OrderEnforcing(Slider(goal)), functools.partial(Slider, colour=1)),
    ],
    ids=range(7),
)
def test_every_way_to_name_an_environment_gives_the_same_steps(env):
    own, plain = family(env).twin(), family(Slider)
    assert (episode(own, own.task_list()) == episode(plain, plain.task_list())).all()


SPACES = {
    "choices from -1": {"action_space": spaces.Discrete(3, start=-1)},
    "a matrix": {"action_space": spaces.Box(-np.arange(1.0, 7).reshape(2, 3), 2, dtype=np.float64)},
    "a dict": {
        "observation_space": spaces.Dict(side=spaces.Discrete(2, start=5), at=spaces.Box(-99, 99, (1,), np.int32)),
        "show": lambda self: {"side": 5 + (self.position > 0.3), "at": np.float32([10 * self.position])},
    },
}


@pytest.mark.parametrize("name", SPACES)
def test_the_deployed_agent_earns_what_test_reports(name):
    trainer = trained(kind := slider(**SPACES[name]))
    (scores,) = trainer.test(datamodule=trainer.datamodule, ckpt_path="best", verbose=False)
    agent, env, total = load_agent("run"), kind(**GOALS[3]), 0
    for _ in range(2):
        observation, _ = env.reset()
        for step in range(4):
            observation, reward, *_ = env.step(agent.act(observation))
            agent.observe(observation, reward, truncated=step == 3)
            total += reward
    assert total == pytest.approx(scores["online/test/trial_return"], abs=1e-4)


def test_fractions_under_a_box_of_integers_are_kept():
    own = family(slider(observation_space=spaces.Box(-9, 9, (1,), np.int32)))
    assert own.reset(own.task_list(), Stream(0))[0].item() == pytest.approx(0.3)


@pytest.mark.parametrize("space", [spaces.Box(-2, 2, (1,)), spaces.Box(-1, 1, (1, 1))], ids=["bounds", "shape"])
def test_spaces_that_changed_after_training_are_refused(space):
    trained(kind := slider())
    kind.action_space = space
    with pytest.raises(InputError, match=r"was trained with the (action bounds|spaces)"):
        small_trainer().test(ON_POLICY["rl2"](), datamodule=data(kind), ckpt_path="run/checkpoints/best.ckpt")


def redraw(self):
    self.goal = self.np_random.uniform()
    return 0.3


def redraw_later(self):
    if hasattr(self, "steps"):
        self.world["target"]["x"] = torch.rand(())
    return 0.3


def set_for_all(self, task):
    type(self).shared = task["goal"]


class Running(gymnasium.RewardWrapper):
    mean = 0

    def reward(self, reward):
        self.mean += 0.1 * (reward - self.mean)
        return reward - self.mean


def with_own_bounds(goal):
    return Slider(goal, action_space=spaces.Box(-goal, goal, (1,)))


SET = {"task_setter": "set_task"}
LARGEST = np.finfo(np.float32).max


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (slider(start=redraw), {}, "`reset` overwrites goal"),
        (
            slider(start=redraw),
            SET | {"tasks": [task | {"gain": n} for n, task in enumerate(GOALS)]},
            "overwrites goal",
        ),
        (lambda goal: slider(start=redraw_later)(goal, world={"target": {"x": torch.tensor(goal)}}), {}, "target.x"),
        (
            slider(set_task=set_for_all, show=lambda self: [self.shared * (self.steps == 15)]),
            SET | {"horizon": 15},
            "instances share state",
        ),
        (slider(set_task=set_for_all, show=lambda self: [self.shared]), SET, "instances share state"),
        (lambda goal: wrappers.NormalizeObservation(Slider(goal)), {}, "wrapper NormalizeObservation"),
        (lambda goal: wrappers.NormalizeReward(Slider(goal)), {}, "wrapper NormalizeReward"),
        (lambda goal: Running(Slider(goal)), {}, r"wrapper \(Running\) carries"),
        (with_own_bounds, {}, "other spaces or action bounds in the task"),
        (slider(action_space=spaces.Box(-LARGEST, LARGEST, (1,))), {}, "bounds that actions really have"),
        (slider(observation_space=spaces.Discrete(2), show=lambda self: -1), {}, "which its space lacks"),
        (
            slider(start=lambda self: self.missing),
            {},
            r"AttributeError.*test_own_environments.py, line \d+, in <lambda>",
        ),
        (Slider(), {}, "Give an id, a class or a function"),
    ],
    ids=range(13),
)
def test_what_would_falsify_a_run_is_refused(env, settings, message):
    with pytest.raises(InputError, match=message):
        data(env, **settings)


@pytest.mark.parametrize(
    "draw",
    [
        lambda env: torch.rand(()).item(),
        lambda env: env.own.uniform(),
        lambda env: env.np_random.uniform(),
        lambda env: env.parts["starts"].sample().item(),
    ],
    ids=["torch's", "its own", "Gymnasium's, unseeded", "a space's, further down"],
)
def test_episodes_differ_and_repeat_whichever_generator_it_draws_from(draw):
    def starts():
        own = family(
            lambda goal: slider(start=draw)(goal, own=np.random.default_rng(7), parts={"starts": spaces.Box(0, 1)})
        )
        return own.reset(own.task_list(), Stream(0))

    before = torch.get_rng_state()
    assert len(starts().unique()) == len(GOALS)
    assert torch.equal(starts(), starts())
    assert torch.equal(torch.get_rng_state(), before)


def test_instances_get_copies_of_the_arguments():
    own = family(Slider, arguments={"plant": {"position": 0}})
    own.reset(own.task_list(), Stream(0))
    assert len({id(env.plant) for env in own._instances.envs.values()}) == len(GOALS)


@pytest.mark.parametrize(("value", "expected"), [(np.nan, False), (None, False), (np.float32(1), True), (0, False)])
def test_only_a_true_value_is_a_success(value, expected):
    own = family(slider(ending=lambda self: (False, False, {"success": value})))
    assert episode(own, own.task_list())["success"].unique().tolist() == [expected]


@pytest.mark.parametrize("fails", [False, True])
def test_every_instance_is_closed_when_a_run_ends(fails):
    seats, steps = set(), iter(range(150 if fails else 10**6))

    class Licensed(Slider):
        def __init__(self, goal):
            seats.add(self)
            super().__init__(goal)

        def ending(self):
            assert self in seats
            return False, False, {"step": next(steps)}

        def close(self):
            seats.discard(self)

    if fails:
        with pytest.raises(InputError, match="StopIteration"):
            trained(Licensed)
    else:
        trained(Licensed)
    assert not seats


class Cut(Slider):
    def ending(self):
        return self.steps == 2 and self.goal > 0.6, self.steps == 2 and self.goal < 0.6, {}


def test_collected_logs_say_why_each_episode_ended():
    trained("own_environments.Cut")
    logs = collect_from("run/checkpoints/last.ckpt", "logs", episodes=2)
    assert [len(json.loads(path.read_text())) for path in sorted(logs.glob("*/terminals.json"))] == [0, 0, 2, 2, 2]


@pytest.mark.parametrize("name", ["point-robot", "grid-5x5", "cheetah-vel", "hopper"])
def test_a_pickled_environment_goes_on_where_it_was(name):
    env = GymnasiumEnv(name)
    env.reset(seed=0)
    env.step(action := env.action_space.sample())
    for other in (pickle.loads(pickle.dumps(env)), copy.deepcopy(env)):
        np.testing.assert_equal(other.step(action), copy.deepcopy(env).step(action))
    np.testing.assert_equal(pickle.loads(pickle.dumps(env)).step(action), env.step(action))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Hopper-v5", {"terminate_when_unhealthy": False}),
        ("Hopper-v5", {"exclude_current_positions_from_observation": False, "healthy_angle_range": [-0.1, 0.1]}),
        ("Ant-v5", {"exclude_current_positions_from_observation": False, "healthy_z_range": [0.6, 1]}),
    ],
)
def test_the_rule_for_termination_follows_the_arguments(name, arguments):
    own = GymnasiumFamily(name, arguments=arguments, horizon=60)
    steps = episode(own, torch.zeros(4, 1))
    steps = steps[steps["mask"]]
    assert torch.equal(own.ends(steps["next_observation"]), steps["terminated"])
    assert steps["terminated"].any() == arguments.get("terminate_when_unhealthy", True)


def test_only_mujocos_families_need_it():
    Path("mujoco.py").write_text("raise AttributeError('no graphics library')")
    Path("program.py").write_text(
        "from lit_metarl import callbacks, envs\nprint(envs.Semicircle().name)\nenvs.AntDir()"
    )
    done = command(module="program")
    assert done.stdout == "semicircle\n"
    assert "InputError: This family needs MuJoCo" in done.stderr


def test_a_reset_may_clear_a_copy_of_the_task():
    kind = slider(start=lambda self: vars(self).update(distance=0.0) or 0.3)
    assert len(data(lambda goal: kind(goal, distance=goal)).tasks) == len(GOALS)


@pytest.mark.parametrize(("bounds", "fits"), [([-2, 2], True), ([-1, 1], True), ([-0.5, 0.5], False)])
def test_logged_actions_have_the_environments_bounds_or_ours(bounds, fits):
    own = family(slider(action_space=spaces.Box(-2, 2, (1,))))
    with nullcontext() if fits else pytest.raises(InputError, match="one thing in training and another there"):
        check_action_units(Path("logs"), own, None, bounds)
