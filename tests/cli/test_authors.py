"""Every `-paper` config against the values of its authors."""

from pathlib import Path
from pkgutil import resolve_name

import pytest

from lit_metarl.callbacks import Evaluation
from lit_metarl.core.configs import read_config, tuned_names
from lit_metarl.core.settings import defaults, describe, flatten, rebuild
from lit_metarl.core.storage.yaml_files import load_yaml
from lit_metarl.envs.registry import make_family
from lit_metarl.methods import Method


def authors_values():
    values = {}
    for table in Path(__file__).with_name("authors.txt").read_text().split("\nall: ")[1:]:
        shared, head, *rows = table.partition("\n\n")[0].splitlines()
        method, *keys = map(str.strip, head.split("|"))
        for family, *cells in (map(str.strip, row.split("|")) for row in rows):
            pairs = [*(pair.split("=") for pair in shared.split()), *zip(keys, cells, strict=True)]
            values[f"{method}/{family}-paper"] = {key: load_yaml(text) for key, text in pairs if text != "-"}
    return values


AUTHORS = authors_values()


def resolved(name):
    config = read_config(name)
    data = {}
    for kind in reversed(resolve_name(config["data"]["class_path"]).__mro__):
        data |= defaults(kind.__init__)
    data |= config["data"]["init_args"]
    parts = {"model": describe(rebuild(config["model"], Method)), "data": describe(data), "trainer": config["trainer"]}
    settings = flatten(parts | {"evaluation": Evaluation(**config["evaluation"]).config()})
    if "frames" in AUTHORS[name]:
        steps = data["rollout_steps"] or data["episodes"] * make_family(data["family"]).horizon
        settings["frames"] = pytest.approx(config["trainer"]["max_steps"] * data["environments"] * steps, rel=1e-4)
    return settings


def test_the_table_has_every_paper_config():
    assert set(AUTHORS) == {name for name in tuned_names() if name.endswith("-paper")}


@pytest.mark.parametrize("name", AUTHORS)
def test_a_paper_config_has_its_authors_values(name):
    ours = resolved(name)
    assert {key: ours.get(key, "absent") for key in AUTHORS[name]} == AUTHORS[name]
