"""The non_prior and shifted protocols, and what an evaluation can measure beyond the return."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from lit_metarl import InputError
from lit_metarl.callbacks import Evaluation
from lit_metarl.cli import main
from lit_metarl.core.random import Stream
from lit_metarl.core.rollout import Uniform, replay_in_tasks, run_episode
from lit_metarl.envs import HopperParams, PointRobotWind
from lit_metarl.evaluation.probe import probe
from lit_metarl.evaluation.protocols import Trials
from lit_metarl.workflows import collect
from tests.families import FAMILIES
from tests.off_policy import Lever, small_pearl
from tests.offline import small_borel, small_offline_oracle
from tests.on_policy import small_varibad
from tests.support import fit, small_data, small_focal, write_config, write_logs


def trials_of(dataset, method=None, split="train", **settings):
    data, method = small_data(dataset), method or small_focal()
    data.setup("fit")
    method.ensure_built(data.spec)
    settings = {"repeats": 20, "episodes": 4, "greedy": True, "context_rows": data.family.horizon} | settings
    return Trials(method, data, data.family, torch.tensor(data.split[split]), **settings)


def spy_on_contexts(method):
    contexts, condition = [], method.condition
    method.condition = lambda context: contexts.append(context) or condition(context)
    return contexts


def test_non_prior_explores_at_random_and_then_by_its_policy_and_never_reads_a_scored_episode(dataset):
    trials = trials_of(dataset)
    trials.agent.learner.actor.layers[-1].bias.data = torch.tensor([1, 1, -3.0, -3])
    contexts = spy_on_contexts(trials.agent)
    scored = trials.run("non_prior")
    assert [context.shape[1] for context in contexts] == [40, 60, 20, 40, 60, 80]
    assert all(context["action"].equal(contexts[-1]["action"][:, : context.shape[1]]) for context in contexts)
    at_random, own = contexts[-1]["action"].chunk(2, dim=1)
    assert [at_random.mean(), at_random.std()] == pytest.approx([0, 3**-0.5], abs=0.02)
    assert own.mean() == pytest.approx(np.tanh(1), abs=0.02)
    assert own.std() > 3 * scored["action"].std()
    torch.testing.assert_close(contexts[-1]["reward"], trials.family.reward_of(trials.tasks, contexts[-1]))


def test_non_prior_with_the_timing_of_csros_code(dataset):
    """Theirs on the cheetah: of three rounds, the last is scored on 1.5 random episodes and half of one at z = 0."""
    trials = replace(trials_of(dataset), episodes=3, prior_episodes=2, late_inference=True)
    trials.agent.learner.actor.layers[-1].bias.data = torch.tensor([1, 1, -9.0, -9])
    contexts = spy_on_contexts(trials.agent)
    scored = trials.run("non_prior")
    assert [context.shape[1] for context in contexts] == [40, 40], "for the third exploring episode, and the score"
    near_its_mean = (contexts[-1]["action"] - np.tanh(1)).abs().amax(dim=(0, 2)) < 0.02
    assert near_its_mean.tolist() == [False] * 30 + [True] * 10
    assert scored["latent"].flatten(2).any(dim=2).all(dim=0).tolist() == [False, False, True]
    replace(trials, episodes=20, prior_episodes=1, repeats=1).run("non_prior")
    assert contexts[-1].shape[1] == 19 * 20


@pytest.mark.parametrize("make", [small_focal, small_borel])
@pytest.mark.parametrize("split", ["train", "test"])
def test_shifted_has_another_training_tasks_behaviour_and_this_tasks_outcomes(make, split):
    logs = collect(PointRobotWind(6), "logs", task_count=10, episodes=2)
    trials = trials_of(logs, make(), split, repeats=40)
    context = trials.context("shifted", 12)
    moved = context["observation"] + 0.1 * context["action"] + trials.tasks[:, None]
    torch.testing.assert_close(context["next_observation"], moved)
    torch.testing.assert_close(context["reward"], -(moved - torch.tensor([1, 0])).norm(dim=-1))

    everything = trials.data.sampler.sample(torch.arange(10), 36, Stream(0), ordered=True)
    rows = torch.cat([everything["observation"], everything["action"]], dim=-1)
    used = torch.cat([context["observation"], context["action"]], dim=-1)
    holds = (used[:, None, :, None] == rows[None, :, None]).all(dim=-1).any(dim=-1).all(dim=-1)
    assert (holds.sum(dim=1) == 1).all()
    assert not holds[range(len(holds)), trials.each_index].any()
    assert holds.any(dim=0).nonzero()[:, 0].tolist() == trials.data.split["train"]


def test_a_simulator_relives_its_own_steps_and_feels_another_body():
    family = HopperParams(8)
    tasks, agent = family.task_list(count=4).float(), Uniform(family, torch.device("cpu"))
    logs, _ = run_episode(agent, agent.prior(4), family, tasks, greedy=False, stream=Stream(0), starts=Stream(1))
    own, other = (replay_in_tasks(family, each, logs) for each in (tasks, tasks.flip(0)))
    gaps = [(each["next_observation"] - logs["next_observation"]).norm(dim=-1)[each["mask"]] for each in (own, other)]
    assert len(gaps[0]) > 16
    assert gaps[0].median() < 0.01 < 0.1 < gaps[1].median()


def test_shifted_needs_a_second_behaviour_policy_and_a_state_to_go_to(dataset):
    lever = {"family": Lever(), "val_tasks": 0, "test_tasks": "train"}
    cases = [
        (small_data(dataset, steps=0), "only one behaviour policy"),
        (small_data(dataset, train_tasks=1), "only one behaviour policy"),
        (small_data(collect(Lever(), "lever", episodes=1), **lever), "Write `place`"),
    ]
    for data, message in cases:
        with pytest.raises(InputError, match=message):
            fit(None, data=data, evaluation=Evaluation(protocols=["shifted"]))
    assert not Path("run/checkpoints").exists()


def test_pearl_is_scored_without_its_prior_too():
    evaluation = Evaluation(protocols=["non_prior", "shifted"], repeats=1, context_sizes=[3])
    metrics = fit(None, model=small_pearl(), steps=1, evaluation=evaluation).callback_metrics
    assert {"non_prior/test/return", "non_prior/test/context_3"} <= metrics.keys()
    assert not any(name.startswith("shifted") for name in metrics)


@pytest.mark.parametrize("protocol", ["offline", "online", "non_prior", "shifted"])
def test_a_sweep_gives_exactly_so_many_rows(dataset, protocol):
    trials = trials_of(dataset, repeats=1)
    contexts = spy_on_contexts(trials.agent)
    for rows in (1, 27):
        assert trials.run_once(protocol, rows).shape == (8, 1, 20)
        assert contexts[-1]["mask"].sum(dim=1).tolist() == [rows] * 8
    assert not trials.run_once(protocol, 0)["latent"].any()


def test_test_sweeps_probes_and_goes_out_of_distribution(dataset):
    main(["fit", "--config", write_config("config.yaml", dataset, small_offline_oracle(), steps=2)])
    flags = "--evaluation.context_sizes [0,5] --evaluation.probe true --evaluation.out_of_distribution true"
    protocols = "--evaluation.protocols=[offline,non_prior,shifted]"
    main(["test", "--ckpt_path", "runs/0/checkpoints/best.ckpt", protocols, *flags.split()])
    metrics = json.loads(Path("runs/0/test.json").read_text())["metrics"]
    # An oracle's latent is its task, and it has no use for a context.
    for place in ("offline/test", "shifted/test", "shifted/ood", "non_prior/ood"):
        assert metrics[f"{place}/probe_linear"] == pytest.approx(1, abs=1e-3)
        assert metrics[f"{place}/context_0"] == metrics[f"{place}/context_5"] == metrics[f"{place}/return"]
    assert "offline/ood/return" not in metrics
    family = FAMILIES["sparse-point-robot"]()
    beyond = family.tasks_beyond(None)
    assert metrics["shifted/ood/oracle_return"] == pytest.approx(family.oracle_return(beyond, 0 * beyond).mean())


def test_the_probe_is_the_r_squared_of_a_regression_on_the_training_tasks():
    generator = np.random.default_rng(0)
    latents = generator.normal(size=(400, 3))
    tasks = np.column_stack([latents @ [1, 2, 0] + generator.normal(size=400), np.full(400, 7)])
    found = probe(*map(torch.tensor, (latents[:300], tasks[:300], latents[300:], tasks[300:])))
    design, known, wanted = np.column_stack([latents, np.ones(400)]), tasks[:300, 0], tasks[300:, 0]
    nearest = np.linalg.norm(latents[300:, None] - latents[:300], axis=-1).argsort()[:, :5]
    guesses = {"linear": design[300:] @ np.linalg.lstsq(design[:300], known)[0], "neighbours": known[nearest].mean(1)}
    for name, guess in guesses.items():
        expected = 1 - ((guess - wanted) ** 2).sum() / ((known.mean() - wanted) ** 2).sum()
        assert found[f"probe_{name}"] == pytest.approx(expected, abs=1e-3)
    constant = probe(torch.ones(300, 2), torch.tensor(tasks[:300]), torch.ones(100, 2), torch.tensor(tasks[300:]))
    assert constant["probe_linear"] == pytest.approx(0, abs=1e-9)


def test_studies_change_nothing_and_choose_nothing(dataset):
    studies = {"probe": True, "out_of_distribution": True, "context_sizes": [2]}
    plain, studied = (
        fit(dataset, run, steps=2, evaluation=Evaluation(repeats=1, episodes=1, **settings))
        for run, settings in (("plain", {}), ("studied", studies))
    )
    torch.testing.assert_close(plain.model.state_dict(), studied.model.state_dict(), rtol=0, atol=0)
    assert "online/val/probe_linear" in studied.callback_metrics
    monitors = [next(each for each in run.callbacks if isinstance(each, Evaluation)) for run in (plain, studied)]
    assert monitors[0].monitors(plain) == monitors[1].monitors(studied)


@pytest.mark.parametrize("name", FAMILIES)
def test_tasks_beyond_lie_outside_the_range_of_every_list(name):
    family = FAMILIES[name]()
    for task_list in family.task_lists:
        trained = family.task_list(task_list)
        if (beyond := family.tasks_beyond(trained)) is None:
            assert name.endswith("-dir") or family.discrete
        else:
            outside = ((beyond < trained.amin(dim=0)) | (beyond > trained.amax(dim=0))).any(dim=1)
            assert outside.tolist() == [True] * 10


def test_studies_that_make_no_sense_are_refused(dataset):
    cases = [
        (write_logs("logs"), small_focal(), {"probe": True}, "evaluation.probe needs rollouts"),
        (None, small_varibad(), {"context_sizes": [3]}, "no context to size"),
        (dataset, small_focal(), {"out_of_distribution": True, "protocols": ["offline"]}, "have no logs"),
    ]
    for logs, model, settings, message in cases:
        with pytest.raises(InputError, match=message):
            fit(logs, model=model, evaluation=Evaluation(**settings))
    data = small_data(collect(Lever(), "lever", episodes=1), family=Lever(), val_tasks=0, test_tasks="train")
    with pytest.raises(InputError, match="lever has no out-of-distribution tasks"):
        fit(None, data=data, evaluation=Evaluation(out_of_distribution=True))
