import functools
import inspect
import json
import math
import re
from pathlib import Path
from pkgutil import resolve_name
from unittest.mock import patch

import pytest
import yaml
from matplotlib.figure import Figure
from PIL import Image

from lit_metarl import InputError, methods
from lit_metarl.callbacks import Checkpoints, Evaluation, Latents
from lit_metarl.cli import main
from lit_metarl.cli.arguments import as_arguments
from lit_metarl.cli.listing import measured
from lit_metarl.core import registry
from lit_metarl.core.configs import General, read_config, shipped_names, tuned_names, with_values
from lit_metarl.core.rules import Problem
from lit_metarl.core.settings import Configurable, describe, flatten, rebuild
from lit_metarl.core.storage.yaml_files import load_yaml
from lit_metarl.data.datasets import sequences
from lit_metarl.envs.registry import make_family
from lit_metarl.methods.base import Method
from lit_metarl.nn import ActorCritic
from tests.formats import write_t2da
from tests.support import fit, load, metric_rows, write_logs

# Meta-World's have tests of their own, which run where it is installed.
TRAINING = [name for name in shipped_names() if "/" in name and not re.search("^collect/|/metaworld", name)]
FROM_LOGS = ("focal/", "smac/", "csro/", "corro/", "unicorn/", "borel/", "offline-", "amago-offline/")
FROM_LOGS += ("ad/", "dpt/", "prompt-dt/")
TEXT = "# é\nrate: 1e-3\nsteps: [6e5, 1.5E+3]\nfolder: 2026-01-02\nname: '1e3'\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_configs_as_people_save_them(encoding, newline):
    Path("my é.yaml").write_text(TEXT, encoding=encoding, newline=newline)
    expected = '{"rate": 0.001, "steps": [600000, 1500], "folder": "2026-01-02", "name": "1e3"}'
    assert json.dumps(read_config("my é.yaml")) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a: 1\nb: 2\na: 3", "line 3: .*a is given twice"),
        (b"a:\n\tb: 1", "line 2: not valid YAML"),
        (b"a: !!python/object/apply:os.mkdir [ran]", "not valid YAML"),
        ("# é".encode("cp1252"), "Save it as UTF-8"),
        (b"- 1", "must be `key: value` lines"),
        (b"#" * 2**21, "limit of 1 MiB"),
        (
            b"a0: &a0 [1, 1]\n" + b"".join(b"a%d: &a%d [*a%d, *a%d]\n" % (n + 1, n + 1, n, n) for n in range(25)),
            "alias",
        ),
        (b"a: &a [*a]", "32 levels"),
        (b"a: " + b"[" * 5000, "32 levels"),
    ],
    ids=range(9),
)
def test_bad_configs(content, message):
    Path("bad.yaml").write_bytes(content)
    with pytest.raises(InputError, match=f"bad.yaml.*{message}"):
        read_config("bad.yaml")


def test_counts_in_flags_may_have_exponents_but_paths_stay_as_typed():
    flags = ["--a", "6e5", "--b=[1e1, 2]", "--c", "1e-3", "--trainer.default_root_dir", "1e3", "--out=2e2"]
    folder = '--config={"trainer": {"default_root_dir": "1e3"}}'
    assert as_arguments([], flags) == ["--a=600000", "--b=[10, 2]", "--c=0.001", folder, "--out=2e2"]


def test_a_leading_zero_makes_no_octal_number():
    assert load_yaml("[010, 0x10, -3]") == [10, 16, -3]


def test_a_negative_number_with_an_exponent_is_no_flag(monkeypatch):
    assert as_arguments([], ["--a", "-5e-1"]) == ["--a=-0.5"]
    monkeypatch.setattr("lit_metarl.cli.results.play", lambda parameters, **_: given.extend(parameters))
    given = []
    main(["play", "--ckpt_path", "run", "--parameters", "-5e-2", "0"])
    assert given == [-0.05, 0]


def printed(capsys, *flags):
    with pytest.raises(SystemExit, match="0"):
        main(["fit", "--config", "varibad/grid-5x5", *flags, "--print_config"])
    return flatten(yaml.safe_load(capsys.readouterr().out))


def test_null_reaches_a_nested_part_and_changes_nothing_else(capsys):
    keys = ["model.vae.encoder.reward_embedding", "model.vae.decay_updates"]
    before, after = printed(capsys), printed(capsys, *(f"--{key}=null" for key in keys))
    assert after == before | dict.fromkeys(keys) != before


def test_a_tables_names_stay_as_they_were_typed(capsys):
    Path("own.yaml").write_text(
        "data: {init_args: {columns: {task: No, action: [On, 1.50], time: null}, val_tasks: 0.5,"
        " test_tasks: [NO, 1.10, 12:30, 7], task_parameters: {NO: 1.10}}}"
    )
    flags = ["--config=focal/point-robot", "--config=own.yaml", "--data.train_tasks=[off, 2.0]"]
    with pytest.raises(SystemExit, match="0"):
        main(["fit", *flags, "--print_config"])
    data = load_yaml(capsys.readouterr().out)["data"]["init_args"]
    assert data["columns"] == {"task": "No", "action": ["On", "1.50"], "time": None}
    assert [data[f"{split}_tasks"] for split in ("train", "val", "test")] == [
        ["off", "2.0"],
        0.5,
        ["NO", "1.10", "12:30", 7],
    ]
    assert data["task_parameters"] == {"NO": 1.1}
    elsewhere = load_yaml("data: {family: {arguments: {train_tasks: [1.5]}}}")
    assert flatten(elsewhere) == {"data.family.arguments.train_tasks": [1.5]}


def test_a_callback_whose_default_is_one_of_lightnings_enums_can_be_written(capsys):
    (timer,) = printed(capsys, "--trainer.callbacks+", "Timer")["trainer.callbacks"]
    assert timer["init_args"]["interval"] == "step"


def test_flags_append_to_a_list_reach_its_last_part_and_discard_a_part(capsys):
    flags = "--trainer.callbacks+ ModelSummary --trainer.callbacks+ EarlyStopping --trainer.callbacks.monitor a"
    flags += " --trainer.callbacks.patience 1e1 --model.policy:discard ActorCritic"
    config = printed(capsys, *flags.split(), "--trainer.default_root_dir", "a: b")
    summary, stopping = map(flatten, config["trainer.callbacks"])
    assert (summary["max_depth"], stopping["monitor"], stopping["patience"]) == (1, "a", 10)
    assert config["model.policy.hidden_sizes"] == list(ActorCritic().settings["hidden_sizes"])
    assert config["trainer.default_root_dir"] == "a: b"


def test_asking_for_the_script_beats_a_configs_learned_policy():
    main(["collect", "--config", "collect/semicircle", "--qualities", "[expert]", "--episodes", "1"])
    (stage,) = json.loads(Path("data/semicircle/manifest.json").read_text())["behaviour"]
    assert (stage["policy"], stage["step"]) == ("scripted oracle", 4800)


def short(family):
    """A family's config, with episodes of three steps."""
    family = describe(make_family(family))
    return json.dumps(family | {"init_args": family["init_args"] | {"horizon": 3}})


@pytest.fixture(scope="module")
def shrunk_logs(tmp_path_factory):
    """What a shipped `collect` config writes when it is shrunk. Each is made once."""

    @functools.cache
    def collected(family, task_list):
        out = tmp_path_factory.mktemp("logs") / family
        if family == "t2da-point-robot":
            return write_t2da(out, episodes=1, steps=3)
        collection = read_config(f"collect/{family}")
        flags = f"--config collect/{family} --out {out} --episodes 1" + f" --task_list {task_list}" * bool(task_list)
        flags += " --task_count 40" * ("bandit" in family) + " --stages 2" * (collection.get("policy") == "q-learning")
        flags += " --updates 1 --stages 1 --replay.warm_up_steps 0" * ("replay" in collection)
        # SAC's figures are still built. Nothing looks at their pixels, which take longer than the training.
        with patch.object(Figure, "savefig", lambda _, file, **__: Image.new("RGB", (1, 1)).save(file, "png")):
            main(["collect", "--family", short(collection["family"]), *flags.split()])
        return out

    return collected


def fit_without_parser(config, flags):
    """Parsing is half of a shrunk run's time, and these configs are made of layers that others are parsed with."""
    for key, value in zip(flags[::2], flags[1::2], strict=True):
        *path, last = key.removeprefix("--").split(".")
        part = config
        for name in path:
            part = part.setdefault(name, {})
            part = part.setdefault("init_args", {}) if "class_path" in part else part
        part[last] = load_yaml(value)
    model, data = (rebuild(config[part], Configurable) for part in ("model", "data"))
    callbacks = {kind.section: kind(**config.get(kind.section, {})) for kind in (Evaluation, Checkpoints, Latents)}
    fit(None, "runs/0", model=model, data=data, steps=config["trainer"]["max_steps"], **callbacks)


def fit_shrunk(name, flags):
    config = read_config(name)
    family = short(config["data"]["init_args"]["family"])
    flags = f"--trainer.max_steps 2 {flags} --plots.interval null --latents.interval null"
    flags += " --evaluation.tasks 2 --evaluation.repeats 1"
    if name in measured() or name.endswith("-paper") or isinstance(config, General):
        main(["fit", "--config", name, "--data.family", family, *flags.split()])
    else:
        fit_without_parser(config, ["--data.family", family, *flags.split()])
    last = metric_rows("runs/0")[-1]
    protocol = config.get("evaluation", {}).get("protocols", ["online"])[0]
    split = next(split for split in ("test", "train", "val") if f"{protocol}/{split}/return" in last)
    limit = float(last.get(f"{protocol}/{split}/oracle_return", math.inf))
    assert -math.inf < float(last[f"{protocol}/{split}/return"]) < limit + 1e-4 or "bandit" in name  # It may be lucky.
    assert "/test/" not in load("runs/0", "best")["best_by"]


def is_cheap(name):
    return "point-robot" in name or "pendulum" in name


def has_own_settings(name):
    return (load_yaml((registry.SHIPPED / f"{name}.yaml").read_text()) or {}).keys() != {"extends"}


def cases(names):
    """Our configs that have settings of their own, and of each method one `-paper` config and one that has no file.

    The others differ from one of those mostly in their family. The slow tests start them.
    """
    papers = {name.partition("/")[0]: name for name in names if name.endswith("-paper")}
    tuned = tuned_names()
    untuned = {name.partition("/")[0]: name for name in sorted(names, key=is_cheap) if name not in tuned}
    own_files = [name for name in tuned if not name.endswith("-paper") and has_own_settings(name)]
    quick = {*measured(), *papers.values(), *untuned.values(), *own_files}
    return [pytest.param(name, marks=[pytest.mark.slow] * (name not in quick)) for name in names]


@pytest.mark.parametrize(
    "name", cases([name for name in TRAINING if name.startswith(FROM_LOGS) and not name.endswith("/logs")])
)
def test_shipped_offline_configs_run_shrunk(name, shrunk_logs, monkeypatch):
    monkeypatch.setattr(sequences, "_check_progress", lambda *_: None)  # Shrunk logs are too short to show any.
    config = read_config(name)
    data, stages = config["data"]["init_args"], flatten(describe(rebuild(config["model"], Method)))
    family = re.sub("-(paper|shared|supervised|stepwise|long)$", "", name.partition("/")[2])
    logs = shrunk_logs(family, data.get("task_list") if name.endswith("-paper") else None)
    flags = f"--data.data_dir {logs} --data.context_size 3 --data.rows_per_task 4 --trainer.max_steps 3"
    for stage in ("offline_updates", "vae_updates", "encoder_updates", "pretraining_updates", "negatives.updates"):
        flags += f" --model.{stage} 1" * (stage in stages)
    flags += " --model.context_steps 6 --data.tasks_per_batch 4 --evaluation.episodes 2" * ("context_steps" in stages)
    flags += " --data.val_tasks 2 --data.test_tasks 2" * ("bandit" in family)
    flags += " --data.steps all" * (".." in str(data.get("steps"))) + " --data.rows_per_task 8" * ("corro/" in name)
    fit_shrunk(name, flags)


@pytest.mark.parametrize("name", cases([name for name in TRAINING if not name.startswith(FROM_LOGS)]))
@pytest.mark.usefixtures("rough_units")
def test_shipped_online_configs_run_shrunk(name):
    shrunk = {
        "pearl": "--data.warm_up_episodes 1 --data.context_size 3 --data.rows_per_task 4",
        "mbpo": "--data.warm_up_steps 20 --data.model_starts 9 --model.dynamics.most_batches 2",
        "amago": "--data.rollout_steps 18 --data.warm_up_steps 0 --model.gradient_steps 1 --model.trials_per_batch 2",
        **dict.fromkeys(
            ["maml", "promp"], "--model.adapting_episodes 2 --model.adaptations 1 --data.tasks_per_batch 2"
        ),
    }
    flags = shrunk.get(name.partition("/")[0], "--data.rollout_steps 18 --data.warm_up_steps 0")
    fit_shrunk(name, flags + " --data.task_count 20 --data.val_tasks 2 --data.test_tasks 2" * ("bandit" in name))


@pytest.mark.parametrize("name", [name for name in TRAINING if name.endswith("/logs")])
def test_logs_without_a_simulator_train_and_test(name):
    main(["fit", "--config", name, "--data.data_dir", str(write_logs("logs")), "--trainer.max_steps", "2"])
    main(["test", "--ckpt_path", "runs/0/checkpoints/best.ckpt", "--evaluation.estimate_updates=3"])
    report = json.loads(Path("runs/0/test.json").read_text())
    assert report["chosen_by"] == "last update"
    assert {name.rpartition("/")[0] for name in report["metrics"]} == {"loss/test", "estimate/test"}


@pytest.mark.parametrize("name", [*registry.own_methods(), *(name for name in TRAINING if name in tuned_names())])
def test_shipped_configs_hold_only_what_differs_from_the_defaults(name):
    def check(kind, settings):
        for key, value in settings.items():
            signatures = [inspect.signature(base.__init__).parameters for base in kind.__mro__]
            default = next(parameters[key] for parameters in signatures if key in parameters).default
            assert value != (list(default) if isinstance(default, tuple) else default), key
            if isinstance(value, dict):
                check(resolve_name(value["class_path"]), value.get("init_args", {}))

    config = read_config(name)
    if isinstance(config, General):  # A rule may well choose the default, and so may a value that replaces a rule.
        ruled = read_config(name.partition("/")[0]).for_problem(Problem(), {})[1]
        config = with_values(config, dict.fromkeys(ruled, "a rule"))
    check(Evaluation, config.get("evaluation", {}))
    for part in (config["model"], config["data"]):
        check(resolve_name(part["class_path"]), part.get("init_args", {}))


def printed_model(capsys, *flags):
    with pytest.raises(SystemExit, match="0"):
        main(["fit", "--data=lit_metarl.data.OfflineDataModule", "--data.data_dir=logs", *flags, "--print_config"])
    return flatten(describe(rebuild(yaml.safe_load(capsys.readouterr().out)["model"], Method)))


@pytest.mark.parametrize(
    ("method", "key", "value"),
    [
        ("RL2", "policy.clip", 5),
        ("RL2", "encoder.sequence.hidden_size", 7),
        ("UNICORN", "learner.discount", 0.9),
        ("BOReL", "vae.encoder.latent_size", 3),
        ("LDM", "vae.reward_decoder.weight", 2),
    ],
)
def test_one_key_changes_one_setting_of_a_default_part(method, key, value, capsys):
    write_logs("logs")
    expected = flatten(describe(getattr(methods, method)())) | {key: value}
    assert printed_model(capsys, f"--model={method}", f"--model.{key}={value}") == expected
    nested = value
    for name in reversed(key.split(".")):
        nested = {"init_args": {name: nested}}
    Path("mine.yaml").write_text(json.dumps({"model": {"class_path": f"lit_metarl.methods.{method}"} | nested}))
    assert printed_model(capsys, "--config=mine.yaml") == expected


def test_a_part_that_is_named_has_its_own_defaults(capsys):
    write_logs("logs")
    model = printed_model(capsys, "--model=RL2", "--model.policy=ActorCritic", "--model.policy.clip=5")
    assert model["policy.hidden_sizes"] == list(ActorCritic().settings["hidden_sizes"]) != [128]


def test_sections_whose_keys_are_commented_out_are_absent():
    text = "trainer:\nmodel:\n  init_args:\n    learner:\n      # discount: 1\nplots:\n  interval:\n  # other: 1\n"
    Path("mine.yaml").write_text(f"{text}ckpt_path: null")
    assert read_config("mine.yaml") == {"plots": {"interval": None}, "ckpt_path": None}


def test_blank_lines_and_remarks_may_stand_before_the_keys_that_are_commented_out():
    Path("mine.yaml").write_text("model:\n  learner:\n\n  # Off for now.\n    # rate: 1\n  own:\n\n  size: 2")
    assert read_config("mine.yaml") == {"model": {"own": None, "size": 2}}
