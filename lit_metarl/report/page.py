"""Collects a report's figures and tables, and writes them as files and as one page that needs none of those."""

import base64
import io
import re
import warnings
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from lit_metarl.core.errors import InputError
from lit_metarl.core.storage.files import replacing, write_text
from lit_metarl.report.tables import Table, as_text

PAGE = "index.html"
_SIGNATURE = b'<meta name="generator" content="lit_metarl">'
_LINK = re.compile(r'href="((?:figures|tables)/[\w-]+\.\w+)"')


@dataclass(frozen=True)
class Exhibit:
    name: str
    caption: str
    files: dict[str, bytes]
    table: Table | None = None

    @property
    def png(self) -> str:
        return base64.b64encode(self.files[f"figures/{self.name}.png"]).decode()


@dataclass
class Chapter:
    title: str
    flags: list[str] = field(default_factory=list)
    #: By heading.
    exhibits: dict[str, list[Exhibit]] = field(default_factory=dict)


def is_report(folder: Path) -> bool:
    return (folder / PAGE).is_file() and _SIGNATURE in (folder / PAGE).read_bytes()


class Page:
    def __init__(self, out: Path) -> None:
        if out.is_file() or ((out / PAGE).exists() and not is_report(out)):
            raise InputError(f"{out}: a report would overwrite a file that is none. Give another folder as out.")
        self._out, self._chapters, self._names = out, list[Chapter](), set[str]()

    def begin(self, title: str, flags: list[str]) -> None:
        self._chapters.append(Chapter(title, flags))

    def _add(self, heading: str, exhibit: Exhibit) -> None:
        self._chapters[-1].exhibits.setdefault(heading, []).append(exhibit)

    def _file_name(self, *words: str) -> str:
        stem = name = "-".join(re.sub(r"[^a-z0-9_]+", "-", word.lower())[:50].strip("-") for word in words).strip("-")
        while name in self._names:
            name = f"{stem}-{len(self._names)}"
            stem = name
        self._names.add(name)
        return name

    def add_figure(self, heading: str, name: str, caption: str, figure: Figure | None) -> None:
        if figure is None:
            return
        name = self._file_name(self._chapters[-1].title, heading, name)
        png, pdf = io.BytesIO(), io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
            # Each saving would otherwise draw it once more, to lay it out again.
            figure.set_layout_engine(None)
            figure.savefig(png, format="png", dpi=250)
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        contents = {f"figures/{name}.pdf": pdf.getvalue(), f"figures/{name}.png": png.getvalue()}
        self._add(heading, Exhibit(name, caption, contents))

    def add_table(self, heading: str, name: str, caption: str, table: Table) -> None:
        if table.rows:
            name = self._file_name(self._chapters[-1].title, heading, name)
            texts = {"csv": table.as_csv(), "md": table.as_markdown(), "tex": table.as_latex()}
            contents = {f"tables/{name}.{kind}": text.encode(errors="replace") for kind, text in texts.items()}
            self._add(heading, Exhibit(name, caption, contents, table))

    def write(self, problems: list[str]) -> Path:
        """Files that only an earlier report linked to are removed, so that none is taken for a current one."""
        path = self._out / PAGE
        earlier = set(_LINK.findall(path.read_text(encoding="utf-8"))) if path.exists() else set()
        exhibits = [each for chapter in self._chapters for own in chapter.exhibits.values() for each in own]
        contents = {name: content for exhibit in exhibits for name, content in exhibit.files.items()}
        for name, content in contents.items():
            with replacing(self._out / name) as file:
                file.write(content)
        template = jinja2.Template((files(__package__) / "page.html").read_text(encoding="utf-8"), autoescape=True)
        page = template.render(chapters=self._chapters, problems=problems, as_text=as_text)
        write_text(path, page.encode(errors="replace").decode())
        for name in earlier - contents.keys():
            (self._out / name).unlink(missing_ok=True)
        return path
