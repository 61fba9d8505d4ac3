import pytest

from lit_metarl import InputError
from lit_metarl.core.settings import describe, rebuild
from lit_metarl.methods import FOCAL
from tests.support import MaxEncoder, SpreadLoss


def test_parts_are_described_by_shallow_paths_and_rebuilt():
    described = describe(FOCAL(encoder=MaxEncoder(4), encoder_loss=SpreadLoss()))
    parts = described["init_args"]
    assert described["class_path"] == "lit_metarl.methods.FOCAL"
    assert parts["encoder"] == {
        "class_path": "tests.support.MaxEncoder",
        "init_args": {"latent_size": 4, "dropout": 0.2},
    }
    assert parts["learner"]["class_path"] == "lit_metarl.learners.BRAC"
    assert describe(rebuild(described, FOCAL)) == described


def test_only_the_expected_kind_is_called(tmp_path):
    with pytest.raises(InputError, match="is not a FOCAL"):
        rebuild({"class_path": "os.mkdir", "init_args": {"path": "made"}}, FOCAL)
    assert not (tmp_path / "made").exists()


def test_a_setting_that_cannot_be_saved_is_named():
    with pytest.raises(InputError, match="cannot be saved"):
        describe(MaxEncoder(dropout=object()))
