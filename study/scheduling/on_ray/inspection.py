"""The check that each node of a cluster passes before it gets a trial.

It imports none of the libraries that it checks, so that it also runs on a node that lacks them.
"""

import platform
from collections.abc import Iterable, Mapping
from importlib import import_module, metadata
from typing import NamedTuple

from study.training.gpus import Gpus, are_logical, find_gpus

# What a worker imports. Ray itself refuses a node that has another release of Ray.
LIBRARIES = ("torch", "numpy", "pandas", "pyarrow", "pydantic", "safetensors", "scipy")
_MISSING = "not installed"


class Inspection(NamedTuple):
    problem: str = ""  # why the node can't run trials
    gpus: Gpus | None = None  # None if its GPUs were not tried


def versions(libraries: Iterable[str]) -> dict[str, str]:
    return {"Python": platform.python_version()} | {name: _version(name) for name in libraries}


def _version(library: str) -> str:
    try:
        # The build may differ: a head can have torch 2.13.0+cpu, and its workers 2.13.0+cu130.
        return metadata.version(library).partition("+")[0]
    except metadata.PackageNotFoundError:
        return _MISSING


def inspect_node(drivers: Mapping[str, str], try_gpus: bool) -> Inspection:
    """Runs on a node, and compares its software with the driver's `versions`."""
    own = versions(name for name in drivers if name != "Python")
    differences = [
        f"{name} is {own[name]} there and {version} on the driver"
        for name, version in drivers.items()
        if own[name] != version
    ]
    if differences:
        advice = "Every node needs the driver's Python and libraries"
        return Inspection(f"{', '.join(differences)}. {advice}")
    # If this failed while a worker starts, Ray would not say on which node.
    import_module("study.training.worker")
    return Inspection(gpus=find_gpus() if try_gpus and not are_logical() else None)
