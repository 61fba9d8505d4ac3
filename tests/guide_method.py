"""The method of docs/guides/own-method.md, so that the contract tests run on it as it is printed."""

from tests.pages import ROOT, blocks

SOURCE = next(blocks(ROOT / "docs/guides/own-method.md")).text
exec(SOURCE)
