"""Replacing several entries of a folder so that, whatever fails, all the old ones or all the new ones are there."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

from filelock import FileLock

from lit_metarl.core.storage.files import write_text

SCRATCH = ".replacing-"
#: In a scratch folder. The plan lists the names that are still to leave, and from then on the swap is decided.
_PLAN = "leaving.json"


@contextmanager
def replacing_entries(out: Path, leaving: Callable[[], list[str]]) -> Iterator[Path]:
    """Give a hidden folder to fill. Its content then enters `out`, in place of the names that `leaving` gives."""
    out.parent.mkdir(parents=True, exist_ok=True)
    # An existing folder may be a mount point or someone's working directory, so it is never itself replaced.
    scratch = Path(mkdtemp(prefix=SCRATCH, dir=out if out.exists() else out.parent))
    try:
        (new := scratch / "new").mkdir()
        yield new
        if not out.exists():
            new.rename(out)
            return
        write_text(scratch / _PLAN, json.dumps(leaving()))
        with suppress(OSError):  # It gets a second try below, as it does after Ctrl-C.
            finish_replacing(out)
    finally:
        if (scratch / _PLAN).exists():
            finish_replacing(out)
        shutil.rmtree(scratch, ignore_errors=True)


def finish_replacing(out: Path) -> None:
    """Complete a swap, wherever a fault or a kill left it. Nothing is deleted before the last move."""
    for plan in out.glob(f"{SCRATCH}*/{_PLAN}"):
        scratch = plan.parent
        with FileLock(scratch / "swap.lock"):
            if not plan.exists():  # Its own process has completed it meanwhile.
                continue
            (old := scratch / "old").mkdir(exist_ok=True)
            names = set(json.loads(plan.read_bytes()))
            for path in [path for path in out.iterdir() if path.name in names]:
                path.rename(old / path.name)
            write_text(plan, "[]")
            for path in list(scratch.glob("new/*")):
                path.rename(out / path.name)
            plan.unlink()
        shutil.rmtree(scratch, ignore_errors=True)
