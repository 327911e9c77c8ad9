"""The public functions. They run the same code as the commands."""

import math
import time
import warnings
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import available_timezones

from data.errors import DataWarning
from data.options import EvaluationOptions, ScoringOptions, checked
from study.errors import InputError, input_errors
from study.spec.load import load_spec, single_trial
from study.spec.study import StudySpec
from study.store.folder import RunFolder

if TYPE_CHECKING:
    import pandas as pd
    from fastapi import FastAPI

    from data.reading.columnar import Rows
    from data.scoring.labelled import Log
    from study.results.result import StudyResult
    from study.serving.backtesting import BacktestResult
    from study.serving.evaluating import EvaluationResult
    from study.serving.saved_model import SavedModel

Space = str | Path | Mapping[str, Any]


def run_study(
    space: Space,
    *,
    data: "str | Path | Rows | None" = None,
    overrides: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    time_budget: float | None = None,
    address: str | None = None,
    in_process: bool = False,
    quiet: bool = False,
) -> "StudyResult":
    """Runs, resumes or extends a study, as `python -m study.run` does.

    Args:
        space: A study file's path, a shipped file's name, or a study file's keys as a dict.
        data: A path, a DataFrame or a list of dicts, in place of the study's `data.path`.
        overrides: New values for keys of the study, with dots between the levels.
        out: The run folder. By default it is `runs/NAME`.
        time_budget: The seconds after which to stop, with the best so far confirmed.
        address: A Ray cluster's HOST:PORT, or "auto". By default the study starts its own Ray.
        in_process: Whether to run one trial at a time in this process, without starting Ray.
        quiet: Whether to hide the progress.

    Example:
        >>> result = study.run_study("demo", overrides={"search.trials": 10})
        >>> result.leaderboard
    """
    from study.pipeline import conduct, run_path

    deadline = time.monotonic() + (math.inf if time_budget is None else time_budget)
    spec, frame = _spec_and_frame(space, data, overrides)
    return conduct(
        spec,
        run_path(spec, out),
        "run",
        frame=frame,
        deadline=deadline,
        address=address,
        in_process=in_process,
        quiet=quiet,
    )


def train_model(
    space: Space,
    *,
    data: "str | Path | Rows | None" = None,
    overrides: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    quiet: bool = False,
) -> "StudyResult":
    """Trains one fixed configuration in this process, as `python -m study.train` does.

    The arguments are those of `run_study`, but the study must have one model and nothing to
    search. By default the run folder is `runs/NAME-train`.

    Example:
        >>> space = {"data": {"kind": "table", "label": "click"}, "models": {"fm": {}}}
        >>> study.train_model(space, data=frame, out="runs/fm")
    """
    from study.pipeline import conduct, run_path

    spec, frame = _spec_and_frame(space, data, overrides)
    path = run_path(spec, out, "-train")
    return conduct(single_trial(spec), path, "train", frame=frame, in_process=True, quiet=quiet)


def load_run(path: str | Path) -> "StudyResult":
    """Opens a study, finished or not. It needs no data, and runs no model's code.

    Args:
        path: A run folder, or a zip of one.

    Example:
        >>> study.load_run("runs/demo").trials
    """
    from study.results.result import load_result

    return load_result(RunFolder(path, warnings.warn))


def compare_runs(runs: Sequence[str | Path], *, out: str | Path | None = None) -> "pd.DataFrame":
    """Compares the runs' winners and saved models, as `python -m study.report RUN RUN` does.

    Args:
        runs: Two or more run folders, or zips of them.
        out: A .html, .md, .tex or .csv file to write the comparison to.

    Returns:
        A row per pair, with its difference on test. If two runs don't share their test rows, their
        `outcome` is "unpaired", and they have no figures.

    Example:
        >>> study.compare_runs(["runs/with-genres", "runs/plain"], out="genres.html")
    """
    from reports import tables
    from study.results.comparing import compare_folders

    return tables.run_pairs(compare_folders(runs, out, warnings.warn))


def load_model(
    path: str | Path, *, label: str | None = None, trust_code: bool = False
) -> "SavedModel":
    """Opens the model that a study saved, to score rows with it.

    Args:
        path: A run folder, or the `model/` folder of one.
        label: A finalist's name in the leaderboard, or "blend", to open that model instead.
        trust_code: Whether to run a custom model's Python file although someone else trained it.

    Example:
        >>> study.load_model("runs/clicks").predict(frame)
    """
    from study.serving.saved_model import SavedModel

    return SavedModel(path, label=label, trust_code=trust_code)


def evaluate_model(
    model: "str | Path | SavedModel",
    data: "str | Path | Rows",
    *,
    baseline: str | None = None,
    against: "str | Path | SavedModel | None" = None,
    margin: float | None = None,
    by: str | None = None,
    log: "Log | None" = None,
    quiet: bool = False,
    **options: Any,
) -> "EvaluationResult":
    """Measures a model on labelled rows, as `python -m study.evaluate` does.

    Args:
        model: A run folder, or a model from `load_model`.
        data: A file, a folder, a glob or a DataFrame. The model's training rows are refused.
        baseline: A column with another model's scores, to compare with.
        against: In place of that, another saved model. The result's `passed` then says whether
            `model` may replace it.
        margin: How much worse than that one it may be in its study's objective. By default, this
            is its study's margin.
        by: A column for each of whose values the figures are also given.
        log: For a model with a `past`, earlier labelled rows, as for `SavedModel.observe`.
        quiet: Whether to hide the progress bar.
        options: `label`, `positive`, `group`, `request`, `weight` and `negative_rate`, where they
            differ from training's, and the notation, as for `SavedModel.predict_file`.

    Warns:
        UserWarning: Of each doubt that `summary["warnings"]` lists.

    Example:
        >>> print(study.evaluate_model("runs/clicks", "later.csv", baseline="served_score"))
    """
    from data.reading.columnar import as_frame
    from data.scoring.labelled import as_inputs
    from study.serving.evaluating import EvaluationResult, Rival, evaluate_rows
    from study.watching.console import Console

    saved = load_model(model) if isinstance(model, str | Path) else model
    if margin is not None and (against is None or not 0 <= margin < 1):
        raise InputError("`margin` needs a model to compare `against`, and must be from 0 up to 1.")
    rival = None
    if against is not None:
        old = load_model(against) if isinstance(against, str | Path) else against
        rival = Rival(
            old._name, old, saved._goal.objective, saved._goal.margin if margin is None else margin
        )
    with input_errors(), Console(quiet).preparing() as progress:
        rows = Path(data) if isinstance(data, str | Path) else as_frame(data)
        given = checked(EvaluationOptions, options)
        found = evaluate_rows(saved, rows, given, baseline, by, progress, rival, as_inputs(log))
    result = EvaluationResult(found)
    for warning in result.summary["warnings"]:
        warnings.warn(warning, DataWarning, stacklevel=2)
    return result


def backtest_model(
    path: str | Path,
    periods: int,
    *,
    period: str | None = None,
    data: "str | Path | Rows | None" = None,
    label: str | None = None,
    trust_code: bool = False,
    quiet: bool = False,
) -> "BacktestResult":
    """Replays the nightly job on a study's log, as `python -m study.evaluate --backtest` does.

    Args:
        path: A run folder.
        periods: How many of the log's last periods to score, and then to learn from.
        period: Their length, such as "7d". By default it is a day, or else an hour.
        data: A path or a DataFrame, in place of the study's data.
        label: As for `load_model`.
        trust_code: As for `load_model`.
        quiet: Whether to hide the progress.

    Example:
        >>> print(study.backtest_model("runs/clicks", 7))
    """
    from study.serving.backtesting import backtest
    from study.watching.console import Console

    with input_errors():
        return backtest(path, periods, period, data, label, trust_code, Console(quiet))


def refit_model(
    path: str | Path,
    *,
    out: str | Path,
    data: "str | Path | Rows | None" = None,
    warm: bool = False,
    log: "Log | None" = None,
    join: Sequence[str | Path] = (),
    forget_after: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    label: str | None = None,
    trust_code: bool = False,
    quiet: bool = False,
) -> "SavedModel":
    """Trains a run's saved model again on all rows, as `python -m study.refit` does.

    Args:
        path: A run folder. With `warm`, also a refit's folder or any saved model.
        out: A new folder for the model, or the folder of an earlier refit.
        data: A path or a DataFrame, in place of the study's data.
        warm: Whether to go on from the saved weights. `data` then holds the new rows alone.
        log: With `warm`, earlier labelled rows that count only for the model's `past`.
        join: With `warm`, files that replace the model's side tables of the same names.
        forget_after: With `warm`, ids without a row for this long, such as "30d", are dropped.
        overrides: Where this data differs from the study's, such as `{"data.negative_rate": 0.2}`.
            New rows for a study with a `negative_rate` must state theirs.
        label: A finalist's name in the leaderboard, or "blend", to refit that model instead.
        trust_code: Whether to run a custom model's Python file although someone else trained it.
        quiet: Whether to hide the progress.

    Example:
        >>> study.refit_model("runs/clicks", data=all_clicks, out="refits/clicks").predict(frame)
    """
    from study.serving.refitting import refit
    from study.serving.warm_refit import NewRows, warm_refit
    from study.store.on_s3 import local_folder, sent_to_s3
    from study.watching.console import Console

    if not warm and (log is not None or join or forget_after is not None):
        raise InputError(
            "`log`, `join` and `forget_after` are for a warm refit. Add --warm (`warm=True`)."
        )
    folder, console = local_folder(out), Console(quiet)
    with sent_to_s3(folder, console.note):
        if warm:
            later = NewRows.of(data, overrides or {}, log, forget_after, join)
            warm_refit(path, folder, later, label, trust_code, console)
        else:
            refit(path, folder, data, label, trust_code, overrides or {}, console)
    return load_model(folder)


def create_app(
    path: str | Path,
    *,
    label: str | None = None,
    trust_code: bool = False,
    log: str | Path | Sequence[str | Path] = (),
    poll_seconds: float = 1,
    max_rows: int = 10_000,
    max_megabytes: float = 8,
    **options: Any,
) -> "FastAPI":
    """Returns the ASGI application of `python -m study.serve`, for a server of your choice.

    Args:
        path: A run folder, a refit's, or a link to one. When it is replaced, so is the model.
        label: As for `load_model`.
        trust_code: As for `load_model`. It also holds for the models that replace this one.
        log: Folders or globs of labelled rows, whose new files keep the model's `past` current.
        poll_seconds: How often to look for new files.
        max_rows: The most rows or candidates in a request.
        max_megabytes: The largest body of a request.
        options: The notation, as for `SavedModel.predict`. With a `log`, as for `observe`.

    Example:
        >>> app = study.create_app("live")
    """
    require_serve_extra()
    from study.serving.server.app import build_app
    from study.serving.server.live_model import LiveModel
    from study.serving.server.log_files import LogFiles
    from study.serving.server.messages import Limits

    with input_errors():
        checked(EvaluationOptions if log else ScoringOptions, options)
    if (zone := options.get("time_zone")) and zone not in available_timezones():
        raise InputError(f"data.time_zone {zone!r}: no such zone. Give one such as Europe/Berlin.")
    notation = {key: each for key, each in options.items() if key in ScoringOptions.model_fields}
    patterns = [log] if isinstance(log, str | Path) else log
    live = LiveModel(path, label, trust_code, LogFiles(patterns, options) if log else None)
    limits = Limits(max_rows, round(max_megabytes * 1e6))
    return build_app(live, limits, ScoringOptions(**notation), poll_seconds)


def require_serve_extra() -> None:
    if not all(map(find_spec, ("fastapi", "prometheus_client", "uvicorn"))):
        raise InputError("The server needs the serve extra: pip install 'dcap-study[serve]'")


def _spec_and_frame(
    space: Space, data: "str | Path | Rows | None", overrides: Mapping[str, Any] | None
) -> "tuple[StudySpec, pd.DataFrame | None]":
    if data is None or isinstance(data, str | Path):
        return load_spec(space, data, overrides=overrides), None
    from data.reading.columnar import as_frame

    with input_errors():
        return load_spec(space, overrides=overrides), as_frame(data)
