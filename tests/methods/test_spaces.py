"""Every method of the registry, with nested observations and each kind of discrete action."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from lit_metarl import InputError, evaluate, load_agent
from lit_metarl.callbacks import Checkpoints, Evaluation, Latents, resume_point
from lit_metarl.core import registry
from lit_metarl.core.configs import read_config
from lit_metarl.core.settings import Configurable, rebuild
from lit_metarl.data import OfflineDataModule
from lit_metarl.envs import GymnasiumEnv, TorchRLEnv
from lit_metarl.envs.adapters import spaces
from lit_metarl.learners import BRAC, TD3BC
from lit_metarl.workflows import collect
from tests.spaces import ACTIONS, Panel, panel
from tests.support import Crash, assert_same_run, fit, small_focal, small_trainer

SMALL = {
    **dict.fromkeys(["hidden_sizes", "decoder_sizes", "estimator_sizes"], (8,)),
    **dict.fromkeys(["encoder_updates", "pretraining_updates", "vae_updates", "offline_updates", "updates"], 1),
    **dict.fromkeys(["environments", "tasks_per_batch", "rows_per_task", "trials_per_batch", "model_starts"], 4),
    "context_size": 3,
    "rollout_steps": 4,
    **dict.fromkeys(["minibatches", "batches", "mixture_workers", "warm_up_episodes", "posterior_episodes"], 1),
    **dict.fromkeys(["tasks_per_round", "updates_per_round", "updates_per_rollout", "most_batches"], 2),
    "hidden_size": 8,
    "warm_up_steps": 12,
}
REFUSED = {"belief-oracle": "exact posterior"}


def shrunk(part):
    if not isinstance(part, dict):
        return part
    return {key: SMALL.get(key, shrunk(value)) for key, value in part.items()}


def parts(name, actions, logs):
    """From the method's general settings, as they are for a family with discrete actions."""
    entry = registry.methods()[name]
    like = "discrete-point-robot" if registry.families()["discrete-point-robot"].suits(entry) else None
    config = shrunk(read_config(f"{name}/{like}" if like else name))
    family = panel(actions, tasks=1 if "one task" in entry.takes else 6)
    config["data"]["init_args"] |= {"family": family} | ({"data_dir": logs(actions)} if "logs" in entry.takes else {})
    if entry.learns_from == "rollouts":
        config["data"]["init_args"]["episodes"] = 2
    return {part: rebuild(config[part], Configurable) for part in ("model", "data")}


def once(**more):
    return {
        "evaluation": Evaluation(interval=None, repeats=1, episodes=2, splits=["train"], tasks=1),
        "checkpoints": Checkpoints(interval=None, seconds=0 if more else 60),
        "latents": Latents(interval=None),
        "steps": 4,
        **more,
    }


@pytest.fixture(scope="module")
def logs(made_once):
    def write(actions, out):
        settings = {"learner": {"hidden_sizes": [8]}, "replay": {"warm_up_steps": 6, "rows_per_task": 2}}
        collect(panel(actions), out, episodes=3, updates=1, stages=1, accelerator="cpu", **settings)

    return lambda actions: made_once(f"panel with {actions}", lambda out: write(actions, out))


def play(agent, env):
    """The steps of one episode. The environment checks that each action lies in its space."""
    (observation, _), steps = env.reset(seed=0), []
    for _ in range(3):
        steps.append((observation, action := agent.act(observation), outcome := env.step(action)))
        agent.observe(*outcome)
        observation = outcome[0]
    return steps


@pytest.mark.parametrize("actions", ["Discrete", "MultiDiscrete"])
@pytest.mark.parametrize("name", registry.own_methods())
def test_it_fits_resumes_exactly_tests_and_reloads(logs, name, actions):
    if name in REFUSED:
        with pytest.raises(InputError, match=REFUSED[name]):
            fit(None, **parts(name, actions, logs), **once())
        return
    fit(None, "whole", **parts(name, actions, logs), **once())
    with pytest.raises(ZeroDivisionError):
        fit(None, **parts(name, actions, logs), **once(extra=[Crash(2)]))
    fit(None, **parts(name, actions, logs), **once(), ckpt_path=resume_point("run"))
    assert_same_run("whole", "run")

    model, data = parts(name, actions, logs).values()
    small_trainer(**once()).test(model, datamodule=data, ckpt_path="run/checkpoints/best.ckpt", verbose=False)
    report, agent = json.loads(Path("run/test.json").read_text()), load_agent("run")
    again = evaluate(agent, data.family, tasks=[report["tasks"][0]["task"]], episodes=2, repeats=1)
    assert again["return"] == pytest.approx(report["metrics"]["online/test/return"])
    agent.reset(task=[0.0] if model.privilege == "task" else None)
    play(agent, Panel(actions))


@pytest.mark.parametrize("learner", [TD3BC, lambda: BRAC(mode="policy")])
def test_a_learner_whose_maths_needs_continuous_actions_says_so(logs, learner):
    data = OfflineDataModule(logs("Discrete"), family=panel("Discrete"))
    with pytest.raises(InputError, match=r"needs continuous .* set model\.learner to IQL"):
        fit(None, model=small_focal(learner=learner()), data=data)


@pytest.mark.parametrize("actions", ACTIONS)
def test_each_kind_of_action_reaches_the_environment_from_any_side(logs, actions):
    fit(None, **parts("pearl", actions, logs), **once())
    agent = load_agent("run")
    observations, taken, outcomes = zip(*play(agent, Panel(actions)), strict=True)
    agent.condition(observations, taken, [step[1] for step in outcomes], [step[0] for step in outcomes])
    family = panel(actions)
    outside = GymnasiumEnv(family)
    outside.reset(seed=0)
    outside.step(outside.action_space.sample())
    assert TorchRLEnv(family, [[0.0]]).rollout(2)["action"].shape == (1, 2, family.action_size)


def test_onnx_takes_and_gives_the_environments_own_choices(logs):
    fit(None, **parts("focal", "MultiDiscrete", logs), **once())
    agent, layout = load_agent("run"), spaces.outline(Panel.observation_space)
    observations, taken, outcomes = zip(*play(agent, Panel("MultiDiscrete")), strict=True)
    following, rewards = [step[0] for step in outcomes], [step[1] for step in outcomes]
    agent.condition(observations, taken, rewards, following)
    folder = agent.export_onnx("graphs")
    flat = [np.float32([[spaces.flatten("", layout, each) for each in part]]) for part in (observations, following)]
    context = {"observation": flat[0], "next_observation": flat[1], "reward": np.float32([rewards])}
    mean, _ = onnxruntime.InferenceSession(folder / "infer.onnx").run(None, context | {"action": np.array([taken])})
    np.testing.assert_allclose(mean[0], agent.latent, atol=1e-5)
    acting = onnxruntime.InferenceSession(folder / "act.onnx")
    for observation, row in zip(observations, flat[0][0], strict=True):
        (action,) = acting.run(None, {"observation": row[None], "latent": mean})
        assert action.tolist() == [agent.act(observation).tolist()]
