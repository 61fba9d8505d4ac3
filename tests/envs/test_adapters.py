import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

from lit_metarl import InputError
from lit_metarl.callbacks import resume_point
from lit_metarl.cli import main
from lit_metarl.core.random import Stream
from lit_metarl.data import OffPolicyDataModule, OnPolicyDataModule
from lit_metarl.envs import GymnasiumEnv, GymnasiumFamily, PointRobot
from lit_metarl.envs.adapters import spaces
from tests.envs.test_mujoco import episode
from tests.families import FAMILIES
from tests.gym_envs import legacy
from tests.off_policy import small_sac
from tests.on_policy import Ledge, built, small_rollouts, small_varibad
from tests.support import ROOT, Crash, assert_same_run, fit, load

BOUNDS = [{"goal": 0.3}, {"goal": 1}]
WAYS = {
    "setter and bounds": {"task_setter": "set_task", "task_bounds": BOUNDS},
    "setter and sampler": {"task_setter": "set_task", "task_sampler": "sample_task"},
    "sampler of many": {"task_setter": "set_task", "task_sampler": "sample_tasks"},
    "constructor": {"task_bounds": BOUNDS},
    "listed": {"tasks": [{"goal": goal / 10} for goal in range(3, 14)]},
}


def walk(way="setter and bounds", fault=None, **settings):
    settings = {"arguments": {"fault": fault}, "horizon": 6} | WAYS.get(way, {}) | settings
    return GymnasiumFamily("tests.gym_envs.Walk", **settings)


# From Gymnasium


@pytest.mark.parametrize("way", WAYS)
def test_tasks_are_distinct_repeatable_and_reach_the_environment(way):
    runs = []
    for seed in (1, 2):
        legacy.seed(seed)
        family = walk(way)
        tasks = family.task_list(count=11)
        episode(family, tasks.flip(0))
        runs.append(episode(family, tasks))
        assert legacy.random() == np.random.RandomState(seed).random(), "the global generator is left as it was"
    assert (runs[0] == runs[1]).all()
    assert len(tasks.unique()) == len(runs[0]["observation"][:, 0, 0].unique()) == 11
    steps, mask = runs[0], runs[0]["mask"]
    torch.testing.assert_close(
        steps["reward"][mask], -(steps["next_observation"][..., 0] - tasks).abs()[mask], atol=1e-6, rtol=0
    )
    assert (family.observation_size, family.has_success) == (3, True)
    assert torch.equal(steps["success"][mask], steps["terminated"][mask])
    assert len(mask.sum(dim=1).unique()) > 1


def test_no_stored_transition_spans_a_reset():
    data = OffPolicyDataModule(walk(), task_count=5, warm_up_steps=300)
    rows = data.training_batch(built(small_sac(), data), 0)["transitions"]
    moved = (rows["next_observation"] - rows["observation"])[..., 0]
    torch.testing.assert_close(moved, 0.2 * (rows["action"][..., 0] + 1), atol=0.06, rtol=0)
    assert rows["terminated"].any()


@pytest.mark.parametrize(
    ("name", "settings"),
    [("Pendulum-v1", {"tasks": [{"g": 2.0}, {"g": 12.0}]}), ("CartPole-v1", {}), ("HalfCheetah-v5", {})],
)
def test_an_id_behaves_as_gymnasium_makes_it(name, settings):
    family = GymnasiumFamily(name, horizon=30, **settings)
    steps = episode(family, family.task_list()[-1:])[0]
    env = gymnasium.make(name, **settings.get("tasks", [{}])[-1])
    env.reset(seed=int(family.state["seeds"][0]))
    for step in steps[steps["mask"]].unbind(0):
        action = step["action"].numpy()
        action = action.argmax() if family.discrete else (action * env.action_space.high).astype(np.float32)
        observation, reward, terminated, *_ = env.step(action)
        np.testing.assert_allclose(step["next_observation"], observation, atol=1e-5)
        assert (step["reward"], step["terminated"]) == (pytest.approx(reward), terminated)
    assert step["terminated"] | step["truncated"]
    assert not family.has_success
    assert list(Path().iterdir()) == []


def test_a_single_task_is_trained_on_and_scored_at_its_own_time_limit():
    data = OffPolicyDataModule(GymnasiumFamily("Pendulum-v1"))
    assert (data.split, data.family.horizon) == ({"train": [0], "val": [], "test": [0]}, 200)


@given(low=st.floats(-1e6, 1e6, width=32), width=st.floats(1, 1e6), action=st.floats(-2, 2))
def test_actions_stay_within_their_bounds(low, width, action):
    space = gymnasium.spaces.Box(np.float32(low), np.float32(low + width), (1, 1))
    decoded, highest = spaces.action_decoder(space)(np.array([[action], [1.0]]))
    assert space.contains(decoded)
    assert highest == space.high


def test_a_task_reaches_its_environment_in_the_form_that_it_was_given():
    tasks = [{"index": 3, "wind": [0.5, 1]}, {"wind": [2, 4], "index": 5}]
    layout = spaces.TaskLayout("any", tasks, keep_integers=True)
    assert layout.vectors(tasks).tolist() == [[3, 0.5, 1], [5, 2, 4]]
    assert repr(layout.task(layout.vectors(tasks)[1])) == "{'index': 5, 'wind': array([2., 4.])}"


@pytest.mark.parametrize("way", ["setter and sampler", "constructor"])
def test_a_run_resumes_exactly_in_mid_episode(way):
    def train(run, **settings):
        fit(None, run, model=small_varibad(), data=small_rollouts(walk(way), task_count=11), steps=6, **settings)

    train("whole")
    with pytest.raises(ZeroDivisionError):
        train("broken", extra=[Crash(5)])
    train("broken", ckpt_path=resume_point("broken"))
    assert_same_run("whole", "broken")


def test_an_environment_that_cannot_be_replayed_resumes_with_new_trials_and_says_so():
    def train(steps):
        data = small_rollouts(walk(fault="entropy"), task_count=11, rollout_steps=2)
        return fit(None, model=small_varibad(), data=data, steps=steps, ckpt_path=resume_point("run")).datamodule

    assert train(3).state_dict()["workers"]["position"].max() > 2
    with pytest.warns(UserWarning, match="Walk does not repeat .* resumes at an episode boundary"):
        state = train(4).state_dict()
    assert torch.equal(state["workers"]["position"], state["unfinished"]["mask"].sum(dim=1))
    assert state["workers"]["position"].max() == 2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: GymnasiumFamily("no.such.Env"), "no.such.Env cannot be imported"),
        (lambda: GymnasiumFamily("Pendulom-v1"), "Pendulom-v1 cannot be imported .*Pendulum"),
        (lambda: GymnasiumFamily("pathlib.Path"), "pathlib.Path is not a gymnasium.Env"),
        (lambda: walk(horizon=None), "Walk: has no time limit"),
        (lambda: walk(fault="text"), "Walk: its observation space Text.* is not supported"),
        (lambda: walk(fault="unbounded"), "Walk: its action space .* is not supported"),
        (lambda: walk(fault="shape"), "Walk: returned an observation of the wrong shape"),
        (lambda: walk(fault="nan"), "Walk: returned an observation with NaN"),
        (lambda: walk(fault="nan reward"), "Walk: returned the reward nan"),
        (lambda: walk(fault="deaf"), "Walk: ignores its task"),
        (lambda: walk("single", tasks=[{"goal": 1}] * 3), "Walk: its 3 tasks are all the same"),
        (lambda: walk("sampler of many", task_sampler="same_task"), "Walk: same_task gives the same task every time"),
        (lambda: walk("sampler of many", task_sampler="unrepeatable_task"), "gives other tasks each time"),
        (lambda: walk("single", tasks=[{"goal": 123456789}]), "integer above 16,777,216"),
        (lambda: "Pendulum-v1", "is a Gymnasium id"),
        (lambda: {"class_path": "lit_metarl.envs.GymnasiumFamily"}, "a setting is missing .*'env'"),
        (lambda: walk(task_setter="set_goal"), "Walk: raised AttributeError.*set_goal"),
        (lambda: walk("single", tasks=[{"gaol": 1}]), "Walk: raised TypeError.*gaol"),
        (lambda: walk("single", tasks=[1, 2]), "Walk: has no task_setter"),
        (lambda: walk("single", task_setter="set_task"), "Walk: has a task_setter and no tasks"),
        (lambda: walk(tasks=BOUNDS), "Walk: has several of"),
        (lambda: walk(task_bounds=BOUNDS[:1]), "Walk: task_bounds has 1 entries"),
        (lambda: walk("single", tasks=[{"goal": "far"}]), "Walk: its tasks are .*far"),
        (lambda: walk("single", tasks=[{"goal": 1}, {"goal": [1, 2]}]), "all of one shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_environments(make, message):
    with pytest.raises(InputError, match=message):
        fit(None, model=small_varibad(), data=small_rollouts(make(), val_tasks=0, test_tasks="train"), steps=1)


def test_a_sampler_of_few_tasks_gives_each_once():
    family = walk("sampler of many", task_sampler="one_of_three")
    assert sorted(family.task_list()[:, 0].tolist()) == [0.4, 0.6, 0.8]
    assert torch.equal(family.task_list(count=3), family.task_list())


def test_a_copy_of_a_held_out_task_is_not_trained_on():
    with pytest.warns(UserWarning, match="tasks 0 equal held-out ones"):
        data = OnPolicyDataModule(walk("single", tasks=[*BOUNDS, BOUNDS[0]]), val_tasks=0, test_tasks=[2])
    assert data.split == {"train": [1], "val": [], "test": [2]}


def test_a_class_may_be_named_with_a_colon_and_gets_its_task_as_typed():
    family = GymnasiumFamily("tests.gym_envs:Walk", tasks=[{"goal": 0.1}], horizon=2)
    family.reset(family.task_list().float(), Stream(0))
    assert family._instances.envs[0].goal == 0.1


def test_success_that_random_actions_never_meet():
    settings = {"tasks": [{"goal": 50.0}, {"goal": 0.2}]}
    family = walk("single", **settings)
    with pytest.warns(UserWarning, match="set has_success"):
        assert "success" not in episode(family, family.task_list())
    steps = episode(family := walk("single", has_success=True, **settings), family.task_list())
    assert steps["success"].any(dim=1).tolist() == [False, True]


def test_a_wrapped_simulation_that_diverges_ends_its_episode():
    family = GymnasiumFamily("HalfCheetah-v5", horizon=3)
    for speed in (1e12, 0):
        family.reset(torch.zeros(2, 1), Stream(0))
        family._instances.envs[0].unwrapped.data.qvel[:] = speed
        step = family.step(torch.zeros(2, 6))
        assert step["diverged"].tolist() == step["truncated"].tolist() == [speed > 0, False]


def test_an_environment_that_cannot_be_replayed_keeps_its_buffer():
    def train(steps):
        data = OffPolicyDataModule(walk(fault="entropy"), task_count=5, warm_up_steps=30, updates_per_rollout=9)
        return fit(None, model=small_sac(), data=data, steps=steps, ckpt_path=resume_point("run")).datamodule

    rows = train(1).state_dict()["buffer"]["rows"]
    with pytest.warns(UserWarning, match="episode boundary"):
        assert all(torch.equal(train(steps).state_dict()["buffer"]["rows"], rows) for steps in (2, 3))


def test_the_check_of_tasks_can_be_turned_off():
    assert OnPolicyDataModule(walk(fault="deaf", check_tasks=False)).split["train"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda step, _: step.set("reward", step["reward"][:, None]), "gave reward of the wrong shape"),
        (lambda step, _: step.set("terminated", step["reward"]), "gave terminated of the wrong shape or type"),
        (lambda step, _: step.exclude("truncated"), "gave truncated of the wrong shape"),
        (lambda step, _: step.set("reward", step["reward"] / 0), "gave reward with NaN"),
        (
            lambda step, late: step.set("reward", step["reward"].where(~late, torch.nan)),
            "gave an observation or reward",
        ),
        (lambda step, _: step.set("reward", step["next_observation"][:, 0]), "ignores its task"),
        (lambda step, _: step.to_dict(), "gave a dict"),
    ],
    ids=range(7),
)
def test_bad_families(spoil, message):
    class Spoiled(PointRobot):
        name = "mine"

        def step(self, action):
            return spoil(super().step(action), self.state["steps"] > 2)

    with pytest.raises(InputError, match=f"mine: .*{message}"):
        fit(None, model=small_varibad(), data=small_rollouts(Spoiled(5)), steps=1)


def test_a_family_must_keep_its_state_where_it_can_be_saved():
    class Forgetful(PointRobot):
        def reset(self, tasks, stream):
            return torch.zeros_like(tasks)

    with pytest.raises(InputError, match="`state` is no dict"):
        OnPolicyDataModule(Forgetful())


# To Gymnasium and TorchRL


def every_family():
    return [*(kind(horizon=5) for kind in FAMILIES.values()), walk()]


@pytest.mark.parametrize("family", every_family(), ids=lambda family: family.name)
def test_both_libraries_checkers_pass(family):
    from torchrl.envs import check_env_specs

    from lit_metarl.envs import TorchRLEnv

    with warnings.catch_warnings(action="error"):
        warnings.filterwarnings("ignore", ".*(infinity|alternative render modes|not having a spec)")
        check_env(GymnasiumEnv(family))
    check_env_specs(TorchRLEnv(family, family.task_list(count=7)[:2]))


def test_as_gymnasium_it_pays_the_scored_reward_of_its_task():
    env = GymnasiumEnv("sparse-point-robot")
    for goal, expected in (([0.1, 0], (1, True)), ([1, 0], (0, False))):
        env.set_task(goal)
        env.reset()
        observation, reward, *_, info = env.step(np.array([1.0, 0]))
        assert (observation.tolist(), reward, info["success"]) == (pytest.approx([0.1, 0]), *expected)
    with pytest.raises(InputError, match="Give 2 finite"):
        env.set_task([1])


def test_as_torchrl_environments_restart_one_by_one():
    from lit_metarl.envs import TorchRLEnv

    tasks = Stream(0).uniform(torch.empty(16, 2))
    steps = TorchRLEnv(Ledge(), tasks).rollout(12, break_when_any_done=False)
    following, done = steps["next", "observation"], steps["next", "done"][..., 0]
    assert len(done.sum(dim=1).unique()) > 1
    assert torch.equal((steps["observation"][:, 1:] != following[:, :-1]).any(dim=-1), done[:, :-1])
    torch.testing.assert_close(following, steps["observation"] + 0.1 * steps["action"])
    torch.testing.assert_close(steps["next", "reward"][..., 0], -(following - tasks[:, None]).norm(dim=-1))


def test_the_manuals_examples_run():
    page = (ROOT / "docs/environments.md").read_text()
    config, code = (page.split(f"```{language}\n")[1].split("```")[0] for language in ("yaml", "python"))
    exec(code, names := {})
    assert names["rollout"].shape == (3, 10)
    Path("pendulum.yaml").write_text(config)
    small = "--trainer.max_steps 1 --data.family.horizon 4 --data.environments 16 --plots.interval null"
    main(["fit", "-c", "varibad/semicircle", "-c", "pendulum.yaml", *small.split()])
    assert load("runs/0")["lit_metarl"]["spec"]["observation_size"] == 3
