"""Which file a score goes to. None ever replaces another, and `test.json` belongs to the run's own settings.

Each file states, as its `variant`, a digest of what differed from the run. That is empty for the run's own settings.
"""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any


def variant_of(differences: dict[str, Any]) -> str:
    text = json.dumps(differences, sort_keys=True)
    return hashlib.blake2b(text.encode(), digest_size=4).hexdigest() if differences else ""


def _stored_variant(path: Path) -> str | None:
    """None if there is nothing to lose."""
    try:
        return re.sub(r"\W", "", str(json.loads(path.read_bytes()).get("variant", "")))
    except (FileNotFoundError, ValueError, AttributeError):
        return None


def claim(folder: Path, stem: str, variant: str) -> str:
    """The stem to write under, such as `test`. The run's own scores take it back from any others."""
    stored = _stored_variant(folder / f"{stem}.json")
    if variant and stored not in (None, variant):
        return f"{stem}-{variant}"
    if stored and not variant:
        set_aside(folder, stem)
    return stem


def keep_other_scores(path: Path, metrics: dict[str, float]) -> None:
    """Before `metrics` are written there. A file with any others, or with none, gets a name of its own."""
    if path.is_file():
        with suppress(ValueError, KeyError, TypeError):
            if json.dumps(json.loads(path.read_bytes())["metrics"]) == json.dumps(metrics):
                return
        path.replace(path.with_stem(f"{path.stem}-{hashlib.blake2b(path.read_bytes(), digest_size=4).hexdigest()}"))


def set_aside(folder: Path, stem: str) -> None:
    """Keep scores, and any table beside them, under a name of their own."""
    if (path := folder / f"{stem}.json").is_file():
        name = _stored_variant(path) or hashlib.blake2b(path.read_bytes(), digest_size=4).hexdigest()
        for own in filter(Path.is_file, (path.with_suffix(".csv"), path)):
            own.replace(own.with_stem(f"{stem}-{name}"))
