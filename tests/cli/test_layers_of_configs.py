"""How a shipped name becomes a config."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from lit_metarl import InputError
from lit_metarl.cli import main
from lit_metarl.cli.listing import measured
from lit_metarl.core import configs, registry
from lit_metarl.core.configs import read_config, shipped_names, tuned_names
from lit_metarl.core.registry import SHIPPED
from lit_metarl.core.settings import flatten
from tests.support import metric_rows

MEASURED_WITH = Path(__file__).with_name("measured_settings.json")


def digest(name):
    return hashlib.blake2b(json.dumps(read_config(name), sort_keys=True).encode(), digest_size=6).hexdigest()


def test_a_measured_config_keeps_the_settings_that_it_was_measured_with():
    """A change to a layer reaches every config above it. Undo it there, or measure again and renew the digest."""
    assert {name: digest(name) for name in measured()} == json.loads(MEASURED_WITH.read_text())


def test_a_pair_is_the_methods_settings_then_the_familys_then_its_own():
    general, untuned, tuned = (
        flatten(read_config(name)) for name in ("csro/point-robot", "csro/ant-dir", "csro/t2da-point-robot")
    )
    assert "csro/ant-dir" not in tuned_names()
    assert untuned == general | {"data.family": "ant-dir", "data.data_dir": "data/ant-dir", "evaluation.repeats": 1}
    assert (tuned["model.estimator_sizes"], tuned["data.test_tasks"], tuned["model.probing_steps"]) == ([32], 5, 4)
    # A part of another class keeps nothing of the one before.
    assert "model.encoder.latent_size" in general.keys() - tuned.keys()


def test_the_authors_settings_owe_nothing_to_ours(monkeypatch):
    before = read_config("focal/point-robot-paper")
    monkeypatch.setitem(registry.own_methods()["focal"].layer["model"], "probing_steps", 2)
    assert read_config("focal/point-robot-paper") == before
    assert read_config("focal/point-robot")["model"]["init_args"]["probing_steps"] == 2


@pytest.mark.parametrize(
    "name", ["focal/metaworld-ml10", "belief-oracle/semicircle", "mbpo/point-robot", "rl2/hopper", "shared/offline"]
)
def test_pairs_that_make_no_sense_do_not_exist(name):
    with pytest.raises(InputError, match="neither a config file nor a shipped config"):
        read_config(name)


def test_a_layer_is_never_taken_for_a_whole_config():
    assert read_config(str(SHIPPED / "rl2/ant-dir.yaml")) == read_config("rl2/ant-dir")
    with pytest.raises(InputError, match="only one layer"):
        read_config(shutil.copy(SHIPPED / "rl2/ant-dir.yaml", "mine.yaml"))


def test_every_key_of_a_tuned_file_changes_something():
    def keys_without_effect(name):
        *below, own = configs._layers(name)
        settings = flatten(configs.reduce(configs._overlaid, below, {}))
        replaced = tuple(key.removesuffix("class_path") for key in flatten(own) if key.endswith("class_path"))
        unchanged = (key for key, value in flatten(own).items() if settings.get(key, "default") == value)
        sections = {key.rsplit(".", depth)[0] for key in settings for depth in (1, 2, 3)}
        return [key for key in unchanged if key not in sections and not key.startswith(replaced)]

    assert {name: keys for name in tuned_names() if (keys := keys_without_effect(name))} == {}


@pytest.mark.parametrize("name", registry.own_methods())
def test_a_general_section_takes_back_what_it_sets_to_default(name):
    last = {}
    for layer in configs._method_layers(registry.methods()[name]):
        last |= flatten(layer.get("general", {}))
    kept = [key for key in flatten(read_config(name)) if "default" in (last.get(key), last.get(key.rpartition(".")[0]))]
    assert kept == []


def test_general_settings_need_only_a_family():
    Path("problem.yaml").write_text("data: {init_args: {family: {class_path: tests.off_policy.Lever}}}")
    main(["fit", "--config", "rl2", "--config", "problem.yaml", "--trainer.max_steps=2", "--plots.interval=null"])
    assert any(name.endswith("/return") for name in metric_rows("runs/0")[-1])
    assert {*registry.methods()} < {*shipped_names()}
