"""The code blocks of a page of the docs."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/tutorials/*.md")),
    *sorted(ROOT.glob("docs/guides/*.md")),
    ROOT / "docs/benchmarks.md",
    ROOT / "docs/reports.md",
    ROOT / "docs/deployment.md",
]


class Block(NamedTuple):
    language: str
    text: str
    #: A block that begins with a comment that names a file is saved as that. The others are run.
    file: str | None


def blocks(page):
    for language, text in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        named = re.match(r"(?:#!.*\n)?# (\w+\.(?:py|yaml|sh))\n", text)
        yield Block(language, text, named and named[1])
