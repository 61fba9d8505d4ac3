from collections import Counter

import h5py
import pytest

from lit_metarl import InputError
from tests import mutations
from tests.formats import some_tasks, write_macaw


def test_damaged_files_are_read_or_refused_by_name():
    originals = mutations.write_originals("data")
    for root, _ in originals.values():
        mutations.read_everything(root)
    tally = Counter(mutations.outcomes(originals, range(50 * len(originals))))
    assert all(tally[kind, "refused"] > 10 for kind in originals)
    assert sum(tally[kind, "read"] for kind in originals) > 20


@pytest.mark.parametrize("chunks", [(2,), None])
def test_an_hdf5_array_that_claims_far_more_than_it_holds_is_refused(chunks):
    root = write_macaw("data", some_tasks(1))
    with h5py.File(next(root.glob("*.hdf5")), "a") as file:
        del file["terminals"]
        file.create_dataset("terminals", (2**24,), bool, chunks=chunks)
    with pytest.raises(InputError, match=r"hdf5: .*'terminals' has the shape \(16777216,\), and not the data"):
        mutations.read_everything(root)
