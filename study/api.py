"""The public functions. The commands are thin shells round the same code."""

import math
import time
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from study.launch import run_path, run_spec, train_spec
from study.spec.load import load_spec
from study.spec.study import StudySpec
from study.store.folder import RunFolder

if TYPE_CHECKING:
    import pandas as pd

    from study.results.result import StudyResult
    from study.serving.saved_model import SavedModel

Space = str | Path | Mapping[str, Any]


def run_study(
    space: Space,
    *,
    data: "str | Path | pd.DataFrame | None" = None,
    overrides: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    time_budget: float | None = None,
    address: str | None = None,
    in_process: bool = False,
    quiet: bool = False,
) -> "StudyResult":
    """Runs, resumes or extends a study, as `python -m study.run` does.

    `space` is a study file, a shipped file's name, or the same keys as a dict. `overrides` has
    dotted keys, like `--set`. `time_budget` is in seconds.
    """
    deadline = time.monotonic() + (math.inf if time_budget is None else time_budget)
    spec, frame = _spec_and_frame(space, data, overrides)
    return run_spec(spec, run_path(spec, out), deadline, address, quiet, frame, in_process)


def train_model(
    space: Space,
    *,
    data: "str | Path | pd.DataFrame | None" = None,
    overrides: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    quiet: bool = False,
) -> "StudyResult":
    """Trains one fixed configuration in this process, as `python -m study.train` does."""
    spec, frame = _spec_and_frame(space, data, overrides)
    return train_spec(spec, run_path(spec, out, "-train"), quiet, frame)


def load_run(path: str | Path) -> "StudyResult":
    """Opens a run folder, finished or not. It needs no data, and runs no model's code."""
    from study.results.result import StudyResult

    return StudyResult(RunFolder(path, warnings.warn))


def load_model(path: str | Path, *, trust_code: bool = False) -> "SavedModel":
    """Opens the winner of a run folder. `trust_code` allows someone else's own model to run."""
    from study.serving.saved_model import SavedModel

    return SavedModel(path, trust_code=trust_code)


def _spec_and_frame(
    space: Space, data: "str | Path | pd.DataFrame | None", overrides: Mapping[str, Any] | None
) -> "tuple[StudySpec, pd.DataFrame | None]":
    if data is None or isinstance(data, str | Path):
        return load_spec(space, data, overrides=overrides), None
    return load_spec(space, overrides=overrides), data
