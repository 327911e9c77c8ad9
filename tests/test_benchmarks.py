"""The benchmarks take too long to run here, but a change to the source must not strand them."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pkgutil import walk_packages

import benchmarks
from tests.study.studies import CHECKOUT


def test_every_benchmark_can_be_imported():
    names = [module.name for module in walk_packages(benchmarks.__path__, "benchmarks.")]
    assert "benchmarks.own_tables.folds" in names
    # In a process of its own, since one of them turns off warnings and logging.
    code = f"import {', '.join(names)}"
    ran = subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


def test_every_benchmark_that_the_manual_names_exists():
    manual = " ".join(path.read_text() for path in CHECKOUT.glob("docs/*.md"))
    named = set(re.findall(r"\bbenchmarks(?:\.[a-z_]+)+", manual))
    assert named
    assert [name for name in named if find_spec(name) is None] == []
