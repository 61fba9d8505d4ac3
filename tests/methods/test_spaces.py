"""Every method of the registry, with every kind of observation and action."""

import json
import math
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

from lit_metarl import InputError, evaluate, load_agent
from lit_metarl.callbacks import Checkpoints, Evaluation, Latents, resume_point
from lit_metarl.core import registry
from lit_metarl.core.configs import read_config
from lit_metarl.core.rules import Problem
from lit_metarl.core.settings import Configurable, rebuild
from lit_metarl.core.spaces import flatten, outline
from lit_metarl.data.datasets import sequences
from lit_metarl.data.datasets.files.labels import add_labels
from lit_metarl.envs import GymnasiumEnv, TorchRLEnv
from lit_metarl.learners import BRAC, TD3BC, VAE
from lit_metarl.nn import (
    ActionHead,
    CategoricalHead,
    GaussianHead,
    GeneratedOutcomes,
    GoalDecoder,
    ObservationEncoder,
    StateDecoder,
)
from lit_metarl.workflows import collect
from tests.spaces import OBSERVATIONS, Panel, panel, play
from tests.support import CopyRun, assert_same_run, fit, small_trainer

SMALL = {
    **dict.fromkeys(["hidden_sizes", "decoder_sizes", "estimator_sizes"], (8,)),
    **dict.fromkeys(["encoder_updates", "pretraining_updates", "vae_updates", "offline_updates", "updates"], 1),
    **dict.fromkeys(["environments", "tasks_per_batch", "rows_per_task", "trials_per_batch", "model_starts"], 4),
    "context_size": 3,
    "rollout_steps": 4,
    **dict.fromkeys(["minibatches", "batches", "mixture_workers", "warm_up_episodes", "posterior_episodes"], 1),
    **dict.fromkeys(["tasks_per_round", "updates_per_round", "updates_per_rollout", "most_batches"], 2),
    "hidden_size": 8,
    "token_sizes": (8,),
    **dict.fromkeys(["gradient_steps", "adaptations", "epochs", "conjugate_steps", "tries", "prompt_episodes"], 1),
    "adapting_episodes": 2,
    "context_steps": 6,
}
pytestmark = pytest.mark.usefixtures("rough_units")
#: Every kind of observation and of action, in as few pairs as hold them all.
SPACES = [("Box", "image"), ("Discrete", "mixed"), ("MultiDiscrete", "nested")]
REFUSED = {("belief-oracle", kind): "exact posterior" for kind in OBSERVATIONS} | {
    ("mbpo", kind): "DynamicsModel cannot predict images" for kind in ("image", "mixed")
}


def shrunk(part):
    if not isinstance(part, dict):
        return part
    return {key: SMALL.get(key, shrunk(value)) for key, value in part.items()}


def parts(name, logs, actions, observations="nested", **changes):
    """From the method's general settings, as they are for a family with such spaces."""
    entry, problem = (
        registry.methods()[name],
        Problem(discrete=actions != "Box", images=observations != "nested", tasks=6),
    )
    config = shrunk(read_config(name).for_problem(problem, {})[0])
    family = panel(actions, observations, tasks=1 if "one task" in entry.takes else 6)
    data = {"family": family} | ({"data_dir": logs(actions, observations)} if "logs" in entry.takes else {})
    config["data"]["init_args"] |= data | ({"episodes": 2} if "OnPolicy" in config["data"]["class_path"] else {})
    if entry.class_path.endswith((".SAC", ".MBPO")):
        config["data"]["init_args"]["warm_up_steps"] = 12
    config["model"]["init_args"] |= changes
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
    def write(out, *kinds):
        settings = {"learner": {"hidden_sizes": [8]}, "replay": {"warm_up_steps": 6, "rows_per_task": 2}}
        collect(panel(*kinds), out, episodes=3, updates=1, stages=1, accelerator="cpu", **settings)
        for path in out.glob("*/*.npy"):  # The panel has no controller, so its actions stand in as DPT's labels.
            add_labels(path.parent, {path.name: np.stack(np.load(path, allow_pickle=True)[:, 1])})

    return lambda *kinds: made_once(f"panel with {kinds}", lambda out: write(out, *kinds))


def observation_encoders(model):
    return {name: part for name, part in model.named_modules() if isinstance(part, ObservationEncoder)}


@pytest.mark.parametrize(("actions", "observations"), SPACES)
@pytest.mark.parametrize("name", registry.own_methods())
def test_it_fits_resumes_exactly_tests_and_reloads(logs, name, actions, observations, monkeypatch):
    monkeypatch.setattr(sequences, "_check_progress", lambda *_: None)  # These logs have only one stage.
    make = partial(parts, name, logs, actions, observations)
    if reason := REFUSED.get((name, observations)):
        with pytest.raises(InputError, match=reason):
            fit(None, **make(), **once())
        return
    trained = fit(None, "whole", **make(), **once(extra=[CopyRun(2, "run")])).model
    fit(None, **make(), **once(), ckpt_path=resume_point("run"))
    assert_same_run("whole", "run")

    model, data = make().values()
    model.ensure_built(trained.spec)
    for place, encoder in observation_encoders(trained).items() if observations != "nested" else ():
        first = observation_encoders(model)[place].networks[0].convolutions[0].weight
        assert not torch.equal(encoder.networks[0].convolutions[0].weight, first), f"{place} has not learned"
    small_trainer(**once()).test(model, datamodule=data, ckpt_path="run/checkpoints/best.ckpt", verbose=False)
    report, agent = json.loads(Path("run/test.json").read_text()), load_agent("run")
    again = evaluate(agent, data.family, tasks=[report["tasks"][0]["task"]], episodes=2, repeats=1)
    assert again["return"] == pytest.approx(report["metrics"]["online/test/return"])
    agent.reset(task=[0.0] if model.privilege == "task" else None)
    play(agent, Panel(actions, observations))


@pytest.mark.parametrize("learner", [TD3BC, lambda: BRAC(mode="policy")])
def test_a_learner_whose_maths_needs_continuous_actions_says_so(logs, learner):
    with pytest.raises(InputError, match=r"needs continuous .* set model\.learner to IQL"):
        fit(None, **parts("focal", logs, "MultiDiscrete", learner=learner()))


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("varibad", {"vae": VAE(state_decoder=StateDecoder())}, "StateDecoder cannot predict images"),
        ("ldm", {"vae": VAE(reward_decoder=GoalDecoder())}, "GoalDecoder cannot predict images"),
        ("unicorn", {"state_weight": 1}, "state decoder cannot predict images.*state_weight to 0"),
        ("corro", {"negatives": GeneratedOutcomes()}, "GeneratedOutcomes cannot predict from images"),
        ("pearl", {"action_head": CategoricalHead()}, "CategoricalHead is no head for continuous actions"),
    ],
)
def test_a_part_that_does_not_suit_the_spaces_says_so(logs, name, changes, message):
    with pytest.raises(InputError, match=message):
        fit(None, **parts(name, logs, "Box", "image", **changes))


class Squares(ObservationEncoder):
    def build(self, spec):
        self.layer, self.size = nn.Linear(spec.observation_size, 3), 3

    def forward(self, observation):
        return self.layer(observation).square()


@pytest.mark.parametrize(("name", "learner"), [("varibad", None), ("pearl", None), ("focal", BRAC(mode="value"))])
def test_a_users_encoder_and_head_replace_ours_in_every_network(logs, name, learner):
    own = {"observation_encoder": Squares(), "action_head": GaussianHead(std=0.5)}
    fit(None, **parts(name, logs, "Box", **own | ({"learner": learner} if learner else {})), **once())
    model = load_agent("run").batched
    assert {type(encoder) for encoder in observation_encoders(model).values()} == {Squares}
    (head,) = (part for part in model.modules() if isinstance(part, ActionHead))
    assert 0 < (head.log_std - math.log(0.5)).abs().max() < 0.1


@pytest.mark.parametrize(("actions", "observations"), [*SPACES, ("MultiBinary", "nested")])
def test_each_kind_of_space_is_served_to_other_libraries(actions, observations):
    family = panel(actions, observations)
    outside = GymnasiumEnv(family)
    assert outside.observation_space.contains(outside.reset(seed=0)[0])
    assert outside.observation_space.contains(outside.step(outside.action_space.sample())[0])
    rollout = TorchRLEnv(family, [[0.0]]).rollout(2)
    assert rollout["action"].shape == (1, 2, family.action_size)
    assert rollout["observation"].shape[2:] == outside.observation_space.shape


@pytest.mark.parametrize(("actions", "observations"), [("Box", "image"), ("MultiDiscrete", "mixed")])
def test_onnx_and_the_agent_take_and_give_what_the_environment_has(logs, actions, observations):
    fit(None, **parts("focal", logs, actions, observations, next_observation_in_context=True), **once())
    agent, layout = load_agent("run"), outline(OBSERVATIONS[observations])
    seen, taken, outcomes = zip(*play(agent, Panel(actions, observations)), strict=True)
    following, rewards = [step[0] for step in outcomes], [step[1] for step in outcomes]
    agent.condition(seen, taken, rewards, following)
    folder = agent.export_onnx("graphs")

    def given(rows):
        return (
            np.array([rows]) if observations == "image" else np.float32([[flatten("", layout, each) for each in rows]])
        )

    context = {"observation": given(seen), "next_observation": given(following), "reward": np.float32([rewards])}
    mean, _ = onnxruntime.InferenceSession(folder / "infer.onnx").run(None, context | {"action": np.array([taken])})
    np.testing.assert_allclose(mean[0], agent.latent, atol=1e-5)
    acting = onnxruntime.InferenceSession(folder / "act.onnx")
    for observation, row in zip(seen, given(seen)[0], strict=True):
        (action,) = acting.run(None, {"observation": row[None], "latent": mean})
        np.testing.assert_allclose(action[0], agent.act(observation), atol=1e-5)
