"""Tests that need a system program are skipped without it, except in CI, where they fail."""

import os
import shutil

import pytest


def unavailable(what_to_do):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what_to_do)


def require(**packages):
    """Each keyword is a program, and its value is the Debian package that has it."""
    path = f"{os.environ['PATH']}{os.pathsep}/usr/sbin"
    if missing := {packages[name] for name in packages if not shutil.which(name, path=path)}:
        unavailable(f"install {' and '.join(sorted(missing))}")
