"""The check that runs before torch loads must agree with the parser, which runs after."""

import importlib
import inspect

import pytest

from lit_metarl import InputError
from lit_metarl.cli import main, request
from lit_metarl.cli.precheck import precheck
from lit_metarl.cli.sources import exported, settings_of
from lit_metarl.core import registry
from lit_metarl.core.configs import read_config, tuned_names


def test_every_shipped_config_passes():
    for name in (*tuned_names(), *registry.methods()):
        assert (
            name.startswith("collect/")
            or precheck([read_config(name)], [], "/" in name and not name.endswith("/logs")) is None
        )


@pytest.mark.parametrize("package", ["methods", "learners", "nn", "data", "envs", "callbacks"])
def test_the_source_tells_all_that_a_constructor_takes(package):
    module = importlib.import_module(f"lit_metarl.{package}")
    read = {name: settings for name in module.__all__ if (settings := settings_of(name))}
    assert len(read) >= 5
    assert {name for name in module.__all__ if name[0].isupper()} <= set(exported(package))
    for name, settings in read.items():
        taken = inspect.signature(getattr(module, name)).parameters.values()
        assert {own.name for own in taken if own.kind not in (own.VAR_KEYWORD, own.VAR_POSITIONAL)} <= settings.keys()


@pytest.mark.parametrize(
    "flags",
    [
        "--model.lerner.clip 1",
        "--model.learner.discount 3",
        "--model.encoder.sequence.hidden_size many",
        "--model.rectify 3",
        "--model.learner.learning_rate -1",
        "--model.policy.hidden_sizes wide",
        "--data.environments 2.5",
        "--data.family point-robt",
        "--data.data_dir .",
        "--evalution.interval 4",
        "--trainer.max_step 4",
    ],
)
def test_it_says_what_the_parser_would(flags, capsys, monkeypatch):
    monkeypatch.setattr(request, "open_logs", lambda _: None)
    with pytest.raises(InputError) as early:
        precheck([read_config("rl2/grid-5x5")], flags.split())
    monkeypatch.setattr(request, "precheck", lambda *_: None)
    with pytest.raises(SystemExit, match="2"):
        main(["fit", "--config", "rl2/grid-5x5", *flags.split()])
    assert str(early.value).split(". ")[0] in capsys.readouterr().err


@pytest.mark.parametrize(
    "flags",
    [
        "--model.learner.discount 3 --model.learner.discount 0.5",
        "--model.learner my_package.PPO --model.learner.anything 1",
        "--model.learner A2C --model.learner.learning_rate 6e-4",
        "--trainer.callbacks+=Timer --trainer.callbacks.duration 00:00:01:00",
        "--model.learner.decay_updates null",
        "--data.environments 1e2 --data.family Semicircle",
        "--data.family phys2d-v0",
    ],
)
def test_it_lets_pass_what_may_be_right(flags):
    assert precheck([read_config("rl2/grid-5x5")], flags.split()) is None


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "data.family is missing"),
        ("--model.learner lit_metarl.learners.PP0", "no class 'PP0'. Did you mean 'PPO'"),
    ],
)
def test_it_names_what_is_missing(flags, words):
    with pytest.raises(InputError, match=words):
        precheck([read_config("rl2")], flags.split(), whole=True)


def test_help_lists_every_section_with_its_defaults(capsys):
    main(["fit", "--help"])
    words = " ".join(capsys.readouterr().out.split())
    assert "--evaluation.repeats Trials per task. (default: 10)" in words
    assert all(f"--{key} " in words for key in ("graphs.capture", "trainer.max_steps", "ckpt_path"))
