"""Compiles the kernels for this machine, once, with whatever C++ compiler it has."""

import ctypes
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

SOURCES = Path(__file__).with_name("kernels")

# No -ffast-math: a NaN must reach the loss, and sums must keep their order.
_FLAGS = ["-std=c++17", "-O2", "-ftree-vectorize", "-ffp-contract=fast", "-fno-trapping-math"]
_FLAGS += ["-fno-math-errno", "-fno-exceptions", "-fno-strict-aliasing", "-fPIC", "-shared"]
_FLAGS += ["-fvisibility-inlines-hidden"]


class CompilerError(Exception):
    """The kernels cannot be built here."""


def load(cache: Path) -> ctypes.CDLL:
    """The kernels, from the cache if it holds an intact build for this compiler and processor."""
    compiler = find_compiler()
    failures = []
    for tuning in _tunings():
        try:
            return _load_build([*compiler, *_FLAGS, *tuning], cache)
        except (CompilerError, OSError) as error:
            failures.append(str(error))
    raise CompilerError(failures[-1])


def find_compiler() -> list[str]:
    if chosen := shlex.split(os.environ.get("CXX", "")):
        return chosen
    for name in ("c++", "g++", "clang++"):
        if shutil.which(name):
            return [name]
    raise CompilerError("no C++ compiler was found; install g++ or clang++, or name one in CXX")


def _tunings() -> list[list[str]]:
    """Optional flags, the best first."""
    portable = [["-march=native"], []]
    # On macOS, a second OpenMP runtime beside torch's aborts the process.
    return [["-march=native", "-fopenmp"], *portable] if sys.platform == "linux" else portable


def _load_build(command: list[str], cache: Path) -> ctypes.CDLL:
    name = _fingerprint(command)
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / f"{name}.lock"):
            return _load_or_compile(command, cache, name)
    except OSError:  # the cache is read-only or full, so compile without it
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            return _load_or_compile(command, Path(folder), name)


def _load_or_compile(command: list[str], folder: Path, name: str) -> ctypes.CDLL:
    library, checksum = folder / f"{name}.so", folder / f"{name}.sha256"
    # Loading a damaged library could kill the process, so it is checked first.
    with suppress(OSError):
        if checksum.read_bytes() == _checksum(library):
            return ctypes.CDLL(str(library))
    library.unlink(missing_ok=True)
    library.touch()  # raises OSError if the folder is read-only; the linker's error would not say
    _run([*command, str(SOURCES / "exports.cpp"), "-o", str(library)])
    checksum.write_bytes(_checksum(library))
    return ctypes.CDLL(str(library))


def _checksum(library: Path) -> bytes:
    """It covers the name too, so that a build of other sources cannot pass for this one."""
    return hashlib.sha256(library.name.encode() + library.read_bytes()).digest()


def _fingerprint(command: list[str]) -> str:
    # The predefined macros name the compiler's version and the processor's instructions, which
    # keeps apart the builds of machines that share a home folder.
    macros = sorted(_run([*command, "-dM", "-E", "-x", "c++", os.devnull]).splitlines())
    digest = hashlib.sha256("\n".join([*command, *macros]).encode())
    for source in sorted([*SOURCES.glob("*.h"), *SOURCES.glob("*.cpp")]):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:24]


def _run(command: list[str]) -> str:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode:
        reason = result.stderr.strip()[:1000] or f"exit status {result.returncode}"
        raise CompilerError(f"{command[0]} failed: {reason}")
    return result.stdout
