"""Follows pages of the docs at full length, as a new user would: from a wheel of the committed code, in a new
environment and an empty folder. It prints what each block printed last, and how long it took.

python benchmarks/guides.py [PAGE...]

By default the tutorials, and all guides but the one that needs a cluster. A README is followed in a copy of its folder.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from runpy import run_path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
blocks = run_path(ROOT / "tests/pages.py")["blocks"]


def install(scratch):
    subprocess.run([sys.executable, "-m", "venv", scratch / "environment"], check=True)
    os.environ["PATH"] = f"{scratch / 'environment/bin'}{os.pathsep}{os.environ['PATH']}"
    os.environ["LIT_METARL_CACHE"] = str(scratch / "cache")
    for name in ("PYTHONPATH", "PYTHONSAFEPATH"):
        os.environ.pop(name, None)
    subprocess.run(["pip", "wheel", "--quiet", "--no-deps", "-w", scratch, f"git+file://{ROOT}"], check=True)
    (wheel,) = scratch.glob("*.whl")
    subprocess.run(["pip", "install", "--quiet", "torch==2.13.0", wheel], check=True, capture_output=True)
    return wheel


def follow(page, folder, wheel):
    shutil.copytree(page.parent, folder) if page.name == "README.md" else folder.mkdir()
    python = None
    for block in blocks(page):
        started = time.perf_counter()
        if block.file:
            (folder / block.file).write_text(block.text)
            continue
        if block.language == "sh":
            script = block.text.replace('".[', f'"{wheel}[')
            said = subprocess.run(["bash", "-ec", script], cwd=folder, stdout=-1, stderr=-2, text=True, check=False)
            print(*said.stdout.splitlines()[-30:], sep="\n")
            said.check_returncode()
        else:
            # One interpreter for the page, as later blocks use what earlier ones made.
            loop = (
                "import sys\nfor code in sys.stdin: exec(eval(code)); print(flush=True, file=sys.stdout, end='\\0\\n')"
            )
            python = python or subprocess.Popen(["python", "-c", loop], cwd=folder, stdin=-1, stdout=-1, text=True)
            print(repr(block.text), file=python.stdin, flush=True)
            while (line := python.stdout.readline()) != "\0\n":
                print(line or sys.exit(f"{page}: a snippet failed"), end="")
        print(f"--- {page.name}: {time.perf_counter() - started:.0f} s", flush=True)
    if python:
        python.communicate()


def main():
    pages = sorted(ROOT.glob("docs/tutorials/*.md")) + sorted(ROOT.glob("docs/guides/*.md"))
    guides = [page for page in pages if page.stem != "clusters"]
    with TemporaryDirectory() as scratch:
        wheel = install(Path(scratch))
        for index, page in enumerate([Path(name).resolve() for name in sys.argv[1:]] or guides):
            follow(page, Path(scratch, f"my folder {index}"), wheel)


if __name__ == "__main__":
    main()
