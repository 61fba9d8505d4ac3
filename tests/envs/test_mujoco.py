"""The MuJoCo families against Gymnasium's environments and the papers' formulas."""

from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest
import torch

from lit_metarl import InputError
from lit_metarl.core.random import Stream
from lit_metarl.core.rollout import Uniform, run_episode
from lit_metarl.envs import AntDir, AntGoal, CheetahDir, CheetahVel, HopperParams, HumanoidDir, WalkerParams
from lit_metarl.evaluation.scores import score

KINDS = [CheetahVel, CheetahDir, AntDir, AntGoal, HumanoidDir, WalkerParams, HopperParams]
every_family = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)


def gymnasiums(name, task):
    """Their environment with the same model, and what it takes to express the papers' one in its terms."""
    robot = name.split("-")[0]
    ids = {"cheetah": "HalfCheetah", "ant": "Ant", "humanoid": "Humanoid", "walker": "Walker2d", "hopper": "Hopper"}
    env = gymnasium.make(f"{ids[robot]}-v5", **{"xml_file": "walker2d.xml"} if robot == "walker" else {}).unwrapped
    if name.endswith("params"):
        model, exponents = env.model, iter(task)
        model.opt.timestep = 0.004
        for values, base in [(model.body_mass, 1.5), (model.body_inertia, 1.5), (model.dof_damping, 1.3)]:
            values *= base ** np.fromiter(exponents, float, values.size).reshape(values.shape)
        model.geom_friction *= 1.5 ** np.array(list(exponents)).reshape(-1, 3)
        mujoco.mj_setConst(model, env.data)
    return env


def by_the_papers(name, task, env, info, action):
    """The observation, the reward and whether the episode has terminated."""
    data, effort = env.data, (action**2).sum()
    qpos, qvel, contacts = data.qpos, data.qvel, data.cfrc_ext.ravel()
    along = np.cos(task[0]) * info["x_velocity"] + np.sin(task[0]) * info.get("y_velocity", 0)
    impact = 5e-4 * (contacts.clip(-1, 1) ** 2).sum()
    if name.startswith("cheetah"):
        gain = -abs(info["x_velocity"] - task[0]) if name == "cheetah-vel" else task[0] * info["x_velocity"]
        return [qpos[1:], qvel, data.body("torso").xpos], gain - 0.05 * effort, False
    if name == "ant-dir":
        return [qpos[2:], qvel], along + 1 - 0.5 * effort - impact, not env.is_healthy
    if name == "ant-goal":
        distance = abs(data.body("torso").xpos[:2] - task).sum()
        return [qpos, qvel, contacts.clip(-1, 1)], -distance - 0.1 * effort - impact, False
    if name == "humanoid-dir":
        seen = [qpos[2:], qvel, data.cinert.ravel(), data.cvel.ravel(), data.qfrc_actuator, contacts]
        return seen, 1.25 * along + 5 - 0.1 * 0.16 * effort - min(5e-7 * (contacts**2).sum(), 10), not env.is_healthy
    return [qpos[1:], qvel.clip(-10, 10)], info["x_velocity"] + 1 - 0.001 * effort, not env.is_healthy


@every_family
def test_200_steps_equal_gymnasiums(kind):
    family, generator = kind(), np.random.default_rng(0)
    tasks = family.task_list(count=7)[[0, 1]]
    env, task = gymnasiums(kind.name, tasks[1].numpy()), tasks[1].numpy()
    family.reset(tasks, Stream(0))
    env.reset(seed=0)
    env.set_state(family._qpos[1], family._qvel[1])
    ends = 0
    for _ in range(200):
        actions = generator.uniform(-1.2, 1.2, (2, family.action_size))
        family._running[:] = True  # Past a fall too.
        step, action = family.step(torch.from_numpy(actions))[1], actions[1].clip(-1, 1)
        info = env.step(action * (0.4 if kind is HumanoidDir else 1))[-1]
        seen, reward, terminated = by_the_papers(kind.name, task, env, info, action)
        np.testing.assert_array_equal(family._qpos[1], env.data.qpos)
        np.testing.assert_array_equal(step["next_observation"], np.concatenate(seen))
        assert float(step["reward"]) == pytest.approx(reward, abs=1e-9)
        assert (step["terminated"], step["diverged"]) == (terminated, False)
        ends += terminated
    assert step["truncated"]
    assert (ends > 0) == family.terminates


def episode(family, tasks, seed=0):
    agent = Uniform(family, tasks.device)
    return run_episode(
        agent, agent.prior(len(tasks)), family, tasks, greedy=False, stream=Stream(1), starts=Stream(seed)
    )[0]


@every_family
def test_switching_tasks_and_back_restores_the_first(kind):
    family = kind(horizon=10)
    first, other, again = (episode(family, family.task_list(count=7)[[task]]) for task in (0, 1, 0))
    assert (first == again).all()
    assert not torch.equal(first["reward"], other["reward"])
    assert torch.equal(first["next_observation"], other["next_observation"]) != kind.name.endswith("params")


@every_family
def test_a_restart_leaves_the_others_alone_and_a_saved_state_goes_on_exactly(kind):
    family, twin = kind(), kind()
    tasks, actions = family.task_list(count=7)[[0, 1]].float(), 0.3 * torch.ones(2, family.action_size)
    for each in (family, twin):
        each.reset(tasks, Stream(0))
        for _ in range(4):
            each.step(actions)
    start = family.restart(tasks[[1, 1]], torch.tensor([True, False]), Stream(1))[0]
    fresh, restored = kind(), kind()
    assert torch.equal(start, fresh.reset(tasks[[1, 1]], Stream(1))[0])
    assert restored.restore(tasks[[1, 1]], family.state)
    for _ in range(4):
        step = family.step(actions)
        assert (step[0] == fresh.step(actions)[0]).all()
        assert (step[1] == twin.step(actions)[1]).all()
        assert (step == restored.step(actions)).all()


def test_the_result_does_not_depend_on_the_threads():
    tasks, episodes = AntDir().task_list(count=5), []
    for threads in (2, 1):
        torch.set_num_threads(threads)
        episodes.append(episode(AntDir(horizon=5), tasks))
    assert (episodes[0] == episodes[1]).all()


def test_starts_have_the_papers_noise():
    positions, velocities = CheetahVel().reset(torch.zeros(500, 1), Stream(0))[:, :17].tensor_split([8], dim=1)
    assert (positions.abs().max(), velocities.std()) == pytest.approx((0.1, 0.1), abs=0.004)
    hoppers = HopperParams().reset(torch.zeros(500, 41), Stream(0))
    assert (hoppers[:, 0].mean(), hoppers[:, 1:].abs().max()) == pytest.approx((1.25, 0.005), abs=3e-4)


def test_published_task_lists():
    def listed(family, name, count=None):
        return family.task_list(name, count).numpy().squeeze()

    np.testing.assert_allclose(listed(CheetahVel(), "focal", 100)[:2], [0.78607, 0.47605], atol=1e-5)
    np.testing.assert_allclose(listed(CheetahVel(), "gentle", 20)[0], 2 * 0.78607, atol=1e-4)
    np.testing.assert_allclose(listed(CheetahVel(), "csro", 5), [1, 1.5, 2, 2.5, 3])
    np.testing.assert_allclose(listed(CheetahDir(), "focal"), [-1, 1])
    np.testing.assert_allclose(listed(AntDir(), "focal"), [0, np.pi])
    np.testing.assert_allclose(listed(AntDir(), "gentle", 20)[0], 0.78607 / 3 * 2 * np.pi, atol=1e-4)
    np.testing.assert_allclose(listed(AntGoal(), "csro", 4), [[2, 0], [0, 2], [-2, 0], [0, -2]], atol=1e-12)
    np.testing.assert_allclose(listed(HumanoidDir(), "csro", 4), np.radians([0, 90, 180, 270]))
    for name, seed in (("csro", 1234), ("gentle", 1337)):
        stream = np.random.RandomState(seed)
        drawn = [stream.uniform(-3, 3, shape).ravel() for _ in range(3) for shape in (5, (5, 3), 6, (5, 3))]
        np.testing.assert_array_equal(listed(HopperParams(), name, 3).ravel(), np.concatenate(drawn))
    with pytest.raises(InputError, match="task_count is 3, but cheetah-dir has 2"):
        CheetahDir().task_list("focal", 3, exactly=True)


def test_ldms_splits():
    def split(family):
        tasks = family.task_list("ldm", 3000).numpy()
        test = family.standard_split("ldm", len(tasks))["test"]
        return np.delete(tasks, test, axis=0), tasks[test]

    train, test = split(CheetahVel())
    assert np.histogram(train, [0, 0.5001, 3, 3.5])[0] / len(train) == pytest.approx([0.5, 0, 0.5], abs=0.001)
    assert test.ravel().tolist() == [0.75, 1.25, 1.75, 2.25, 2.75]
    assert np.degrees(split(AntDir())).ravel() == pytest.approx([0, 90, 180, 270, 45, 135, 225, 315])
    train, test = (np.linalg.norm(goals, axis=1) for goals in split(AntGoal()))
    assert np.histogram(train, [0, 1, 2.5, 3])[0] / len(train) == pytest.approx([4 / 15, 0, 11 / 15], abs=0.02)
    assert test == pytest.approx([1.75] * 4)


def test_measures_show_the_behaviour():
    tasks = torch.tensor([[0.5], [2.0]], dtype=torch.float64)
    episodes = episode(family := CheetahVel(horizon=30), tasks)
    scores = score(family, tasks, episodes.unsqueeze(1))
    moved = episodes["next_observation"][:, -1, 17] - episodes["observation"][:, 0, 17]
    torch.testing.assert_close(scores["distance"], moved, atol=0.03, rtol=0)
    torch.testing.assert_close(scores["speed"], scores["distance"] / 1.5)
    effort = 0.05 * episodes["action"].square().sum(dim=(1, 2))
    torch.testing.assert_close(scores["return"], -30 * scores["speed_error"] - effort)

    tasks = (family := HopperParams()).task_list(count=4)
    episodes = episode(family, tasks)
    scores = score(family, tasks, episodes.unsqueeze(1))
    assert len(scores["length"].unique()) > 1
    assert scores["length"].max() < 200
    torch.testing.assert_close(scores["return"], scores["distance"] / 0.016 + scores["length"], atol=0.2, rtol=0)


@pytest.mark.parametrize("speed", [1e5, 1e12, np.nan])
def test_a_simulation_that_diverges_ends_its_episode_and_leaves_no_file(speed):
    family = CheetahVel()
    before = family.reset(torch.ones(2, 1), Stream(0))
    family._qvel[0] = speed
    step = family.step(torch.zeros(2, 6))
    assert step["diverged"].tolist() == step["truncated"].tolist() == [True, False]
    assert torch.equal(step["next_observation"][0], before[0])
    assert (step["reward"][0], step["terminated"][0]) == (0, False)
    assert not family.step(torch.zeros(2, 6))["diverged"].any(), "it is counted once"
    assert list(Path().iterdir()) == []


def test_an_episode_gains_nothing_by_diverging():
    class Shaky(CheetahVel):
        def step(self, action):
            self._qvel[self._steps == 2] = 1e6
            return super().step(action)

    episodes = episode(family := Shaky(horizon=10), tasks := torch.ones(1, 1))
    scores, paid = score(family, tasks, episodes.unsqueeze(1)), episodes["reward"][0, :2]
    assert scores["diverged"] == 1
    assert float(scores["return"]) == pytest.approx(float(paid.sum() + 8 * paid.min()))
