"""A study's results, as tables and figures in Python and as files in its run folder.

They are built from the records alone. Nothing here needs the data, torch or Ray.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import filelock

from data.atomic import remove
from reports.records import Objective
from reports.status import SCRIPT, Status
from study.errors import InputError, StudyError
from study.results.stored_run import StoredRun
from study.spec.document import dump_yaml
from study.stages.confirm import ConfirmStage
from study.store.folder import RunFolder, write_file

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

# Only some studies have these, so an old one is removed when it no longer applies.
_OCCASIONAL = re.compile(rf"best\.yaml|grid_({'|'.join(get_args(Objective))})(_\d+)?\.csv")


class StudyResult:
    """A study as its records stood when it was loaded. `run_study` and `load_run` return one.

    Attributes:
        folder: The run folder, or the zip that was opened.
        report: The path of report.html, which `study.run` and `study.report` write.

    Example:
        >>> result = study.load_run("runs/movielens")
        >>> result.summary["best"]["test_auc"]["mean"]
    """

    def __init__(self, run: StoredRun) -> None:
        self._run, self._study = run, run.study
        self.folder: Path = run.path
        self.report: Path = _results_folder(run.path) / "report.html"

    def __repr__(self) -> str:
        return f"<StudyResult {self._study.name!r}, {len(self._study.trials)} trials>"

    @property
    def finished(self) -> bool:
        """Whether every planned trial has run."""
        return self._run.is_finished

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What summary.json holds."""
        from reports.analysis.findings import findings
        from reports.exports.summary import summary_json

        summary: dict[str, Any] = json.loads(summary_json(findings(self._study)))
        return summary

    @property
    def trials(self) -> "pd.DataFrame":
        """A row per trial, as in trials.csv."""
        from reports import tables

        return tables.trials(self._study)

    @property
    def leaderboard(self) -> "pd.DataFrame":
        """A row per confirmed configuration, the best by validation first, and then the blend."""
        from reports import tables

        return tables.leaderboard(self._study)

    @property
    def comparisons(self) -> "pd.DataFrame":
        """A row per pair of finalists, with their difference on test, as in comparisons.csv."""
        from reports import tables
        from reports.analysis.findings import findings

        return tables.comparisons(findings(self._study))

    def grid(self, metric: Objective = "auc") -> "pd.DataFrame":
        """Returns the grid's validation scores, with the values of its two axes as labels.

        Args:
            metric: "auc", "logloss", or the third figure that the report charts, if it has one.

        Example:
            >>> result.grid("auc").loc[2, 4]  # 2 layers, 4 heads
        """
        from reports import tables

        if metric not in self._study.metrics:
            known = " or ".join(map(repr, self._study.metrics))
            raise InputError(f"the metric should be {known}, but is {metric!r}")
        if self._study.grid is None:
            raise InputError("this study has no grid: no model searches the grid's axes")
        return tables.grid(self._study, metric)

    @property
    def figures(self) -> "dict[str, Figure]":
        """The report's plotly figures by name."""
        from reports.figures import figures

        return figures(self._study)


def _results_folder(run: Path) -> Path:
    """A zip is never written to, so its results go into a folder beside it."""
    return run.with_name(f"{run.stem}-report") if run.is_file() else run


@contextmanager
def one_writer(folder: RunFolder) -> Iterator[None]:
    """Without this lock, a slow `study.report` could overwrite the driver's newer results."""
    with folder.readable() as source:
        source.read_study()  # raises before anything is written to a folder that is not ours
    try:
        lock = filelock.FileLock(_results_folder(folder.path) / ".outputs.lock").acquire()
    except OSError as error:
        raise StudyError(f"cannot write to {error.filename}: {error.strerror}") from None
    with lock:
        yield


def write_page(result: StudyResult, status: Status) -> None:
    from reports.analysis.findings import findings
    from reports.page.document import report_html

    write_file(result.report, report_html(findings(result._study), status))


def write_results(result: StudyResult) -> None:
    from reports.page.status import edition_of, status_script
    from study.stages.proposals import journal

    run, folder = result._run, result.report.parent
    files = run.files() | {"optuna.journal": journal(run.plan.ledger)}
    if winner := run.plan[ConfirmStage].winner():
        spec = run.spec.fixed_at(winner.model, winner.params)
        spec = spec.with_settings(name=f"{spec.settings.name[:195]}-best")
        document = spec.written(run.folder.relative)
        del document["grid"]
        files["best.yaml"] = "# The study's winner, with every value fixed.\n" + dump_yaml(document)
    for name, text in files.items():
        write_file(folder / name, text)
    for path in list(folder.iterdir()):
        if _OCCASIONAL.fullmatch(path.name) and path.name not in files:
            remove(path)
    if not run.folder.has_other_driver():
        write_file(folder / SCRIPT, status_script(None, edition_of(result.report)))


def load_result(folder: RunFolder) -> StudyResult:
    return StudyResult(StoredRun(folder))


def report(folder: RunFolder) -> StudyResult:
    """Rebuilds every output from the records."""
    with one_writer(folder):
        result = load_result(folder)
        write_results(result)
    return result
