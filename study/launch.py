"""The two ways into the pipeline: a whole study, and one configuration."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from study.errors import InputError
from study.scheduling.jobs import is_ray_job
from study.spec.single import single_trial
from study.spec.study import StudySpec
from study.store.folder import RunFolder

if TYPE_CHECKING:
    import pandas as pd

    from study.results.result import StudyResult
    from study.stages.driver import Driver


def run_path(spec: StudySpec, out: str | Path | None, suffix: str = "") -> Path:
    name = re.sub(r"[^\w.+ -]+", "-", spec.settings.name).strip(". -")[:60] or "study"
    path = Path(out).expanduser() if out else Path("runs", name + suffix)
    # A Ray job runs in a temporary copy of its working folder, where results would vanish.
    return (Path.home() / path if is_ray_job() else path).resolve()


def run_spec(
    spec: StudySpec,
    path: Path,
    deadline: float,
    address: str | None,
    quiet: bool = False,
    frame: "pd.DataFrame | None" = None,
    in_process: bool = False,
) -> "StudyResult":
    if in_process and address:
        raise InputError("a study runs either in this process or at a cluster's address, not both")

    from study.display.console import Console
    from study.pipeline import conduct

    def run_trials(driver: "Driver") -> None:
        if in_process:
            from study.in_process import run_in_process

            run_in_process(driver)
        else:
            from study.scheduling.runner import run_on_ray

            run_on_ray(driver, address)

    console = Console(quiet)
    return conduct(spec, RunFolder(path, console.note), "run", run_trials, console, deadline, frame)


def train_spec(
    spec: StudySpec, path: Path, quiet: bool = False, frame: "pd.DataFrame | None" = None
) -> "StudyResult":
    spec = single_trial(spec)

    from study.display.console import Console
    from study.in_process import run_in_process
    from study.pipeline import conduct

    console = Console(quiet)
    return conduct(
        spec, RunFolder(path, console.note), "train", run_in_process, console, frame=frame
    )
