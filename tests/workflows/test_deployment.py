import json
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch

from lit_metarl import InputError, load_agent
from lit_metarl.callbacks import Evaluation
from lit_metarl.cli import main
from lit_metarl.core.random import Stream
from lit_metarl.envs import GymnasiumEnv, GymnasiumFamily
from lit_metarl.methods import OfflineBlind
from tests.off_policy import small_pearl, small_rounds
from tests.offline import LEARNERS
from tests.on_policy import small_rollouts, small_varibad
from tests.support import METHODS, ROOT, data_for, fit, load, small_focal, small_trainer

EVERY_METHOD = METHODS | {
    "offline blind": lambda: OfflineBlind(learner=LEARNERS["iql"]()),
    "dense focal": lambda: small_focal(sparse_context=False),
}


class StartingAt(GymnasiumEnv):
    """Its episodes begin where those of `test` did."""

    def __init__(self, family, task, starts):
        super().__init__(family, task)
        self.starts = iter(starts)

    def reset(self):
        observation, info = super().reset(seed=0)
        start = next(self.starts)
        if not np.array_equal(observation, start):
            assert self._family.place(self._task, torch.tensor(start[None])).all()
        return start, info


def scored(run, make, data, protocols=("online",), **settings):
    """The transitions of `test`, with the evaluation settings that the run stored."""
    stored = load(run)["lit_metarl"]["config"]["evaluation"]
    evaluation = Evaluation(**stored | {"save_trajectories": True, "protocols": protocols} | settings)
    trainer = small_trainer("scored", evaluation=evaluation)
    trainer.test(make(), datamodule=data, ckpt_path=Path(run, "checkpoints/last.ckpt"), verbose=False)
    (path,) = Path("scored/trajectories").glob(f"{protocols[0]}-test-*")
    return dict(np.load(path)), trainer


def assert_acts_as_in_test(agent, data, expected):
    """In the last repeat of each task."""
    for row, index in enumerate(expected["task"]):
        task, own = data.tasks[index].numpy(), {name: part[row, -1] for name, part in expected.items() if part.ndim > 1}
        env = StartingAt(data.family, task, own["observation"][:, 0])
        agent.reset(task=task if agent._method.privilege == "task" else None, like_test=(index, 1))
        for actions, mask in zip(own["action"], own["mask"], strict=True):
            (observation, _), taken, ended = env.reset(), [], False
            while not ended:
                taken.append(agent.act(observation))
                agent.observe(*(step := env.step(taken[-1])))
                observation, ended = step[0], step[2] or step[3]
            wanted = actions.argmax(axis=-1) if data.family.discrete else actions
            np.testing.assert_allclose(taken, wanted[mask], rtol=0, atol=2e-6)


@pytest.mark.parametrize("name", EVERY_METHOD)
@pytest.mark.parametrize("greedy", [True, False])
def test_a_gymnasium_loop_takes_the_actions_of_test(dataset, trained, name, greedy):
    run, data = trained(name, make := EVERY_METHOD[name]), data_for(make(), dataset)
    expected, _ = scored(run, make, data, greedy=greedy)
    agent = load_agent(run / "checkpoints/last.ckpt", greedy=None if greedy else False)
    assert_acts_as_in_test(agent, data, expected)


def test_it_keeps_to_the_prior_for_as_long_as_the_run_did():
    evaluation = Evaluation(interval=None, repeats=2, episodes=4, prior_episodes=2)
    fit(None, model=small_pearl(), data=small_rounds(), steps=4, evaluation=evaluation)
    expected, trainer = scored("run", small_pearl, small_rounds())
    assert_acts_as_in_test(load_agent("run"), trainer.datamodule, expected)


@pytest.mark.parametrize("name", ["focal", "dense focal", "borel", "smac"])
def test_logged_transitions_lead_to_the_actions_of_the_offline_protocol(dataset, trained, name):
    run, data = trained(name, make := EVERY_METHOD[name]), data_for(make(), dataset)
    expected, trainer = scored(run, make, data, ["offline"], episodes=1)
    (evaluation,) = (callback for callback in trainer.callbacks if isinstance(callback, Evaluation))
    trials = evaluation.trials(trainer, torch.tensor(expected["task"][:1]), repeats=2)
    logs = trials.context("offline", data.family.horizon)[1]
    agent = load_agent(run / "checkpoints/last.ckpt")
    agent.reset(like_test=(expected["task"][0], 1))
    agent.condition(**{key: part.numpy() for key, part in logs.exclude("mask").items()})
    action = agent.act(expected["observation"][0, 1, 0, 0])
    np.testing.assert_allclose(action, expected["action"][0, 1, 0, 0], rtol=0, atol=1e-6)
    agent.reset(like_test=(expected["task"][0], 1))
    assert not np.array_equal(agent.act(expected["observation"][0, 1, 0, 0]), action)


def test_actions_come_in_the_units_of_a_wrapped_environment_which_need_not_be_there(monkeypatch):
    def parts():
        family = GymnasiumFamily("Pendulum-v1", tasks=[{"g": 5.0}, {"g": 15.0}], horizon=4)
        return small_rollouts(family, val_tasks=0, test_tasks="train")

    fit(None, model=small_varibad(), data=parts(), steps=2)
    expected, _ = scored("run", small_varibad, parts())
    earlier = load("run")
    del earlier["lit_metarl"]["action_bounds"]
    torch.save(earlier | {"lit_metarl": earlier["lit_metarl"] | {"format_version": 2}}, "format-2.ckpt")
    agents = [load_agent("format-2.ckpt")]
    monkeypatch.delattr(gymnasium, "make")
    for agent in [*agents, load_agent("run/checkpoints/last.ckpt")]:
        action = agent.act(expected["observation"][0, 0, 0, 0])
        np.testing.assert_allclose(action, 2 * expected["action"][0, 0, 0, 0], rtol=1e-5)


@pytest.mark.parametrize(
    "checkpoint", sorted(ROOT.glob("tests/compatibility/**/last.ckpt")), ids=lambda p: p.parent.name
)
def test_released_checkpoints_load_on_their_own(checkpoint):
    shutil.copy(checkpoint, "my é.ckpt")
    agent = load_agent("my é.ckpt")
    spec = agent._spec
    agent.reset(task=np.zeros(spec.task_size) if agent._method.privilege else None)
    action = agent.act(np.zeros(spec.observation_size))
    assert 0 <= action < spec.action_size if spec.discrete else action.shape == (spec.action_size,)


def test_mistakes_are_named(trained):
    agent, rows = load_agent(trained("dense focal", EVERY_METHOD["dense focal"])), np.zeros((3, 2))
    for call, message in [
        (lambda: load_agent("nowhere"), "no such checkpoint"),
        (lambda: agent.observe([0, 0], 0.0), "Call `act`"),
        (lambda: agent.act([0, 0, 0]), r"shape \(3,\). This agent needs \(2,\)"),
        (lambda: agent.act({"x": 1}), "Flatten it"),
        (lambda: agent.act([0, np.nan]), "NaN"),
        (lambda: agent.reset(task=[0, 1]), "never told"),
        (lambda: agent.reset(like_test=(11, 0)), "between 0 and 10"),
        (lambda: agent.condition(rows, rows, rows[:, 0], rows), "Give sparse_reward"),
        (lambda: agent.condition(rows, rows + 2, rows[:, 0], rows, sparse_reward=rows[:, 0]), "action_bounds"),
        (lambda: (agent.act([0, 0]), agent.observe([0, 0], 0.0)), "dense_reward"),
        (lambda: load_agent(trained("task-oracle")).act([0, 0]), "is an oracle"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


class Graphs:
    def __init__(self, folder):
        self.prior = json.loads(Path(folder, "prior.json").read_text())
        self.sessions = {path.stem: onnxruntime.InferenceSession(path) for path in Path(folder).glob("*.onnx")}

    def run(self, name, **known):
        session, types = self.sessions[name], {"float": "f4", "int64": "i8", "bool": "?"}
        inputs = {each.name: np.array(known[each.name], types[each.type[7:-1]]) for each in session.get_inputs()}
        return {each.name: part for each, part in zip(session.get_outputs(), session.run(None, inputs), strict=True)}


def exported(run, make, dataset, **settings):
    agent, data = load_agent(run, **settings), data_for(make(), dataset)
    data.setup("test")
    return agent, Graphs(agent.export_onnx("graphs")), GymnasiumEnv(data.family, data.tasks[3].numpy())


@pytest.mark.parametrize("name", ["varibad", "rl2", "ldm", "borel", "belief-oracle", "amago", "ad"])
def test_onnx_runtime_agrees_with_a_recurrent_agent(dataset, trained, name):
    agent, graphs, env = exported(trained(name), METHODS[name], dataset)
    noises, belief = Stream(0, "deployment"), graphs.prior
    assert graphs.sessions.keys() == {"act", "observe"}
    for episode in range(2):
        (observation, _), ended = env.reset(seed=episode), False
        while not ended:
            noise = noises.normal(torch.zeros(1, 2 if name == "ad" else 3)).numpy()
            action = graphs.run("act", observation=[observation], noise=noise, **belief)["action"]
            np.testing.assert_allclose(action[0], agent.act(observation), rtol=0, atol=1e-5)
            agent.observe(*(step := env.step(action[0])))
            told = dict(zip(["next_observation", "reward", "terminated", "truncated"], step, strict=False)) | step[4]
            after = graphs.run("observe", observation=[observation], action=action, **belief, **batch_of_one(told))
            belief = {key.removeprefix("next_"): part for key, part in after.items()}
            np.testing.assert_allclose(belief.get("latent", [[]])[0], agent.latent, rtol=0, atol=1e-5)
            observation, ended = step[0], step[2] or step[3]


def batch_of_one(parts):
    return {name: [part] for name, part in parts.items()}


@pytest.mark.parametrize("name", ["dense focal", "pearl"])
def test_onnx_runtime_agrees_with_an_agent_that_infers_from_a_context(dataset, trained, name):
    make = EVERY_METHOD[name]
    agent, graphs, _ = exported(trained(name, make), make, dataset, action_bounds=[[0, -5], [2, 5]])
    for rows in (1, 7, 300):
        observation, action, following = np.random.default_rng(rows).random((3, rows, 2))
        logs = {"observation": observation, "action": action, "reward": action[:, 0], "next_observation": following}
        agent.condition(**logs, sparse_reward=logs["reward"])
        posterior = graphs.run("infer", **batch_of_one(logs))
        np.testing.assert_allclose(posterior["mean"][0], agent.latent, rtol=0, atol=1e-5)
        action = agent.act([0.3, -0.2])
        for key in ("mean", "variance"):
            np.testing.assert_allclose(posterior[key], agent._belief[key], rtol=0, atol=1e-5)
        theirs = graphs.run("act", observation=[[0.3, -0.2]], latent=[agent.latent])["action"]
        np.testing.assert_allclose(theirs[0], action, rtol=0, atol=1e-5)


def test_the_command_exports_a_feed_forward_agent_in_place_of_another(trained):
    Path("my é").mkdir()
    Path("my é/observe.onnx").touch()
    main(["export", "--ckpt_path", str(run := trained("sac per task")), "--out", "my é", "--overwrite"])
    agent, graphs = load_agent(run), Graphs("my é")
    assert graphs.sessions.keys() == {"act"}
    for task, observation in np.random.default_rng(0).uniform(-1, 1, (5, 2, 2)):
        agent.reset(task=task)
        action = graphs.run("act", observation=[observation], latent=[task])["action"]
        np.testing.assert_allclose(action[0], agent.act(observation), rtol=0, atol=1e-5)


def test_an_encoder_that_would_be_unrolled_is_refused(trained):
    with pytest.raises(InputError, match="only for one context size"):
        load_agent(trained("recurrent pearl")).export_onnx("graphs")
    assert not Path("graphs").exists()


@pytest.mark.parametrize(("name", "reason"), [("maml", "by gradient steps"), ("prompt-dt", "between episodes")])
def test_what_onnx_cannot_hold_is_refused(trained, name, reason):
    with pytest.raises(InputError, match=reason):
        load_agent(trained(name)).export_onnx("graphs")
