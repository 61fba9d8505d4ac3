import io
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lit_metarl import InputError
from lit_metarl.data.datasets.files.episodes import MAX_FILE_BYTES, Shape, episode_bytes, read_episode
from tests.support import as_cells, episode

PATH = Path("episode.npy")


def saved(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def with_header(payload, shape=(5, 4)):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "|O", "fortran_order": False, "shape": shape})
    return file.getvalue() + payload


def read(content):
    PATH.write_bytes(content)
    return read_episode(PATH)


@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 4), st.sampled_from([2, 3, 4]), st.booleans())
def test_pickles_of_any_protocol_and_numpy_version(length, observation_size, action_size, protocol, old):
    rows = episode(length, observation_size, action_size)
    payload = pickle.dumps(as_cells(rows, observation_size), protocol)
    if old and protocol < 4:
        payload = payload.replace(b"numpy._core", b"numpy.core")
    found = read(with_header(payload, (length, 4)))
    np.testing.assert_array_equal(found.rows, rows)
    assert found.shape == (observation_size, action_size)


@pytest.mark.parametrize("convert", [np.float64, np.asfortranarray, lambda rows: rows.astype(">f4")])
def test_flat_files(convert):
    found = read(saved(convert(episode())))
    np.testing.assert_array_equal(found.rows, episode())
    assert found.shape is None


def test_cells_of_mixed_types():
    cells = np.empty((3, 4), dtype=object)
    cells[0] = [np.array([0, 0]), np.array([0.5], "f4"), -1, np.array([1.0, 2.0])]
    cells[1] = [np.array([1, 2], ">f8"), [0.25], np.array([-2.0]), (3, 4)]
    cells[2] = [np.array([3, 4], "f2"), np.float32(1), np.float32(-3), np.array([[5, 6]])]
    expected = [[0, 0, 0.5, -1, 1, 2], [1, 2, 0.25, -2, 3, 4], [3, 4, 1, -3, 5, 6]]
    assert read(saved(cells)).rows.tolist() == expected
    assert read(saved(np.asfortranarray(cells))).rows.tolist() == expected


def test_our_files_load_as_the_original_loader_reads_them():
    rows, content = episode(), episode_bytes(episode(), Shape(3, 2))
    loaded = np.load(io.BytesIO(content), allow_pickle=True)
    assert (loaded.shape, loaded.dtype) == ((5, 4), object)
    np.testing.assert_array_equal([np.hstack(list(row)) for row in loaded], rows)
    assert b"numpy._core" not in content
    np.testing.assert_array_equal(read(content).rows, rows)


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_code_in_a_file_is_not_run():
    cells = as_cells(episode())
    cells[2, 2] = MakesAFolder()
    with pytest.raises(InputError, match=r"episode\.npy: not read, because its pickle would run '\w+\.mkdir'"):
        read(saved(cells))
    assert not Path("ran").exists()


def spoiled(row, column, cell):
    cells = as_cells(episode())
    cells[row, column] = cell
    return saved(cells)


BAD_FILES = {
    "empty": (b"", "truncated, damaged or not a NumPy file"),
    "text": (b"version https://git-lfs.github.com/spec/v1", "not a NumPy file"),
    "cut pickle": (saved(as_cells(episode()))[:-30], "truncated"),
    "cut flat": (saved(episode())[:-4], "truncated"),
    "vector": (saved(np.zeros(4)), r"shape \(4,\)"),
    "no rows": (saved(np.zeros((0, 9))), r"shape \(0, 9\)"),
    "five columns": (saved(np.zeros((3, 5), object)), r"shape \(3, 5\)"),
    "strings": (spoiled(1, 2, "one"), "not numeric"),
    "complex": (spoiled(1, 1, np.zeros(2, complex)), "not numeric"),
    "dictionary": (spoiled(1, 0, {"x": 1}), "more than arrays"),
    "ragged": (spoiled(3, 0, np.zeros(4)), "differ in size"),
    "one image": (spoiled(0, 0, np.zeros((3, 3))), "rows differ in size"),
    "nan": (spoiled(3, 2, np.nan), "row 3 holds a NaN"),
    "too large for float32": (spoiled(2, 2, 1e300), "row 2 holds a NaN or infinite"),
    "shape beyond contents": (with_header(pickle.dumps(as_cells(episode()), 3), (9, 4)), "do not fill"),
    "vast memo": (with_header(b"\x80\x03Nr\xff\xff\xff\x7f."), "more than arrays"),
    "one cell many times": (
        with_header(pickle.dumps(np.array([[[0.0] * 20_000] * 4] * 1000 + [[0] * 4], object)[:-1], 3), (1000, 4)),
        "expands to more than the limit",
    ),
}


@pytest.mark.parametrize(("content", "message"), BAD_FILES.values(), ids=BAD_FILES)
def test_bad_files_are_named_with_cause_and_remedy(content, message):
    with pytest.raises(InputError, match=rf"^episode\.npy: .*{message}.*Replace the file"):
        read(content)


def test_a_file_past_the_limit_is_refused_unread():
    with PATH.open("wb") as file:
        file.truncate(MAX_FILE_BYTES * 100)
    with pytest.raises(InputError, match="limit of 64 MiB"):
        read_episode(PATH)


@settings(max_examples=600)
@given(st.booleans(), st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 255)), min_size=1, max_size=4))
def test_mutated_files_are_read_or_refused(flat, changes):
    content = bytearray(saved(episode() if flat else as_cells(episode())))
    for position, byte in changes:
        content[position % len(content)] = byte
    try:
        rows = read(content).rows
    except InputError:
        return
    assert rows.dtype == np.float32
    assert np.isfinite(rows).all()
