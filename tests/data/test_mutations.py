from collections import Counter

from tests import mutations


def test_damaged_files_are_read_or_refused_by_name():
    originals = mutations.write_originals("data")
    for root, _ in originals.values():
        mutations.read_everything(root)
    tally = Counter(mutations.outcomes(originals, range(50 * len(originals))))
    assert all(tally[kind, "refused"] > 10 for kind in originals)
    assert sum(tally[kind, "read"] for kind in originals) > 20
