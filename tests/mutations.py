"""Damages each kind of file that a dataset can hold, and reads the dataset. A case is a function of its number."""

import itertools
import json
import os
import pickle
import random
import re
import shutil
import warnings
from pathlib import Path

import numpy as np

from lit_metarl import InputError
from lit_metarl.data.datasets.files.folders import Selection
from lit_metarl.data.datasets.files.shapes import CommonShape
from lit_metarl.data.datasets.formats import open_logs
from lit_metarl.data.datasets.manifest import read_manifest, read_observation_scale
from lit_metarl.data.datasets.tasks import manifest_family
from tests import formats
from tests.support import ROOT, write_logs

RAN = "code ran"
EDGES = [0, 1, 127, 128, 255, 256, 2**15, 2**16 - 1, 2**24, 2**31 - 1, 2**31, 2**32 - 1, 2**63 - 1, 2**64 - 1]
WORDS = [b"-1", b"0", b"1e999", b"NaN", b"null", b"true", b"[]", b"{}", b'""', b"[[1]]", b"9" * 30, b"[" * 3000, b"0.5"]


class Trap:
    def __reduce__(self):
        return os.mkdir, (RAN,)


TRAPS = [pickle.dumps(Trap(), protocol) for protocol in (0, 2, 4)] + [f"__import__('os').mkdir('{RAN}')".encode()]


def write_originals(folder):
    """By kind: a dataset of one task, and a pattern for the files of it to damage."""
    folder, tasks = Path(folder), formats.some_tasks(1, [(3, True), (2, False)])
    own = formats.write_own(folder / "own", tasks)
    np.savez_compressed(own / "normalizer.npz", abs_max=np.ones(3))
    described = write_logs(folder / "described", tasks=1, files=1)
    shutil.copy(ROOT / "data/sample/manifest.json", described)
    manifest = json.loads((described / "manifest.json").read_text())
    (described / "manifest.json").write_text(json.dumps(manifest | {"tasks": manifest["tasks"][:2]}))
    (old := folder / "old/goal_idx0").mkdir(parents=True)
    shutil.copy(ROOT / "tests/compatibility/numpy-1.19.npy", old / "trj_evalsample0_step0.npy")
    minari = formats.write_minari(folder / "minari", tasks)
    return {
        "episode": (own, "*/trj_*"),
        "NumPy 1 episode": (old.parent, "*/trj_*"),
        "flat episode": (write_logs(folder / "flat", tasks=1, flat=True), "*/trj_*"),
        "terminals": (own, "*/terminals.json"),
        "normaliser": (own, "normalizer.npz"),
        "manifest": (described, "manifest.json"),
        "seed_goal": (formats.write_seed_goal(folder / "seed_goal", tasks), "*/*.npy"),
        "MACAW": (formats.write_macaw(folder / "macaw", tasks), "*.hdf5"),
        "Minari's HDF5": (minari, "*/data/*.hdf5"),
        "Minari's metadata": (minari, "*/data/metadata.json"),
        "Minari's Arrow": (formats.write_minari(folder / "arrow", tasks, "arrow"), "*/data/0/*"),
    }


def mutated(content, chance):
    content = bytearray(content)
    for _ in range(chance.choice([1, 1, 2, 4, 16])):
        # HDF5 is mostly padding, so places are drawn among the bytes that hold something.
        held = np.flatnonzero(np.frombuffer(bytes(content), np.uint8))
        place = max(int(chance.choice(held)) - chance.choice([0, 0, 0, 1, 3]), 0) if len(held) else 0
        length, other = chance.choice([1, 2, 4, 8, 64]), chance.randrange(len(content) + 1)
        match chance.choice(["bit", "bit", "bytes", "edge", "edge", "word", "word", "cut", "drop", "copy", "trap"]):
            case "bit" if content:
                content[place] ^= 1 << chance.randrange(8)
            case "bytes":
                content[place : place + length] = chance.randbytes(length)
            case "edge":
                content[place : place + min(length, 8)] = chance.choice(EDGES).to_bytes(8, "little")[:length]
            case "word" if words := list(re.finditer(rb'-?\d[\d.]*|"[^"]{0,40}"(?!:)|null|\[[^][]{0,99}\]', content)):
                start, end = chance.choice(words).span()
                del words
                content[start:end] = chance.choice(WORDS)
            case "cut":
                del content[place:]
            case "drop":
                del content[place : place + length]
            case "copy":
                content[place:place] = content[other : other + length]
            case "trap":
                content[max(content.find(b"\x80"), 0) if chance.random() < 0.5 else place :] = chance.choice(TRAPS)
    return bytes(content)


def read_everything(root):
    logs, common = open_logs(root), CommonShape()
    if manifest := read_manifest(root):
        manifest_family(root, manifest)
    for task in logs.places:
        for path, episode in logs.source(task, Selection()).episodes():
            common.add(path, episode)
            assert episode.rows.dtype == np.float32
            assert len(episode.rows)
            assert np.isfinite(episode.rows).all()
    scale = read_observation_scale(root, common.shape.observation_size)
    assert scale is None or (np.isfinite(scale) & (scale > 0)).all()


def outcomes(originals, numbers):
    """For each case, its kind, and whether it was `read` or `refused`. Anything else raises."""
    kinds = list(originals)
    for number in numbers:
        kind, chance = kinds[number % len(kinds)], random.Random(number)
        root, pattern = originals[kind]
        path = chance.choice(sorted(root.glob(pattern)))
        content = path.read_bytes()
        path.write_bytes(next(new for _ in itertools.count() if (new := mutated(content, chance)) != content))
        try:
            with warnings.catch_warnings(action="ignore"):
                read_everything(root)
            outcome = "read"
        except InputError as error:
            outcome, message = "refused", str(error)
            assert str(root) in message, message
            assert len(message) < 1500, message
        finally:
            path.write_bytes(content)
        assert not Path(RAN).exists()
        yield kind, outcome
