"""Turns C++ into a loaded library, which is kept on disk for later runs."""

import ctypes
import functools
import hashlib
import os
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from lit_metarl.core.process.signals import stop_signals
from lit_metarl.core.storage.files import default_cache_dir, replacing

_HERE = Path(__file__).parent
# Nothing that reorders arithmetic or assumes finite numbers: a diverging run must still show its NaN.
_FLAGS = ["-std=c++17", "-O2", "-march=native", "-fno-math-errno", "-fno-trapping-math", "-fPIC", "-shared", "-pipe"]


class NoCompiler(RuntimeError):
    """There is none, or it failed."""


def _compile(*arguments: str | Path, source: str = "") -> str:
    threads = "-fopenmp" if torch.get_num_threads() > 1 else "-fopenmp-simd"
    command = [*shlex.split(os.environ.get("CXX") or "c++"), *_FLAGS, threads, "-x", "c++", "-", *arguments]
    # Ctrl-C and SLURM signal the compiler too. It inherits this mask, so the run saves what it would have anyway.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, stop_signals())
    try:
        return subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise NoCompiler(f"{command[0]} failed: {getattr(error, 'stderr', error)}".strip()) from None
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@functools.cache
def _target(compiler: str | None, threaded: bool) -> str:
    """The compiler's version and the processor's features. Machines that share a cache may differ in them."""
    if sys.platform != "linux":
        raise NoCompiler("compiling is only supported on Linux")
    return "".join(sorted(_compile("-dM", "-E").splitlines()))


def check_compiler() -> str | None:
    """What is wrong with it, if anything."""
    try:
        library("float")
    except NoCompiler as error:
        return str(error)
    return None


def built(source: str) -> ctypes.CDLL:
    """`source` may use maths.hpp."""
    source = (_HERE / "maths.hpp").read_text(encoding="utf-8") + source
    target = _target(os.environ.get("CXX"), torch.get_num_threads() > 1)
    name = hashlib.sha256(f"{source}{target}{_FLAGS}{os.getuid()}".encode()).hexdigest()
    try:
        if _is_sound(path := default_cache_dir() / "compiled" / f"{name}.so"):
            return ctypes.CDLL(str(path))
        with TemporaryDirectory() as folder:
            _compile("-o", fresh := Path(folder, path.name), source=source)
            _store(fresh, path)
            return ctypes.CDLL(str(path if _is_sound(path) else fresh))
    except OSError as error:  # As where a file system allows no code to be run.
        raise NoCompiler(f"compiled code cannot be loaded: {error}") from None


def _is_sound(path: Path) -> bool:
    """Loading a damaged library would crash, and one that another user has put in a shared cache could do anything."""
    with suppress(OSError):
        return path.stat().st_uid == os.getuid() and path.with_suffix(".sum").read_bytes() == _digest(path)
    return False


def _digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def _store(fresh: Path, path: Path) -> None:
    """A cache that cannot be written only costs time."""
    with suppress(OSError):
        for name, content in {path: fresh.read_bytes(), path.with_suffix(".sum"): _digest(fresh)}.items():
            with replacing(name) as file:
                file.write(content)


def library(real: str) -> ctypes.CDLL:
    """library.cpp, for `float` or `double`."""
    source = (_HERE / "library.cpp").read_text(encoding="utf-8").replace('#include "maths.hpp"', "")
    return built(f"#define REAL {real}\n{source}")
