"""A run folder as tables and figures."""

import json
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reports.inputs import Objective
from study.errors import InputError
from study.results.report_input import report_input
from study.stages.plan import Plan
from study.store.folder import RunFolder
from study.store.records import RunFacts

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

    from reports.findings.overview import Findings


class StudyResult:
    """A study as its records stood when it was loaded. `run_study` and `load_run` return one.

    Attributes:
        folder: The run folder, or the zip that was opened.
        report: The path of report.html, which `study.run` and `study.report` write.

    Example:
        >>> result = study.load_run("runs/movielens")
        >>> result.summary["best"]["test_auc"]["mean"]
    """

    def __init__(self, plan: Plan, facts: RunFacts, source: RunFolder, path: Path) -> None:
        self._plan, self._source = plan, source
        self._study = report_input(plan, facts, source.damaged())
        self.folder: Path = path
        self.report: Path = results_folder(path) / "report.html"

    def __repr__(self) -> str:
        return f"<StudyResult {self._study.name!r}, {len(self._study.trials)} trials>"

    @property
    def finished(self) -> bool:
        """Whether every planned trial has run."""
        return self._study.done == self._study.planned

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What summary.json holds."""
        from reports.exports.summary import summary_json

        summary: dict[str, Any] = json.loads(summary_json(self._findings))
        return summary

    @cached_property
    def _findings(self) -> "Findings":
        from reports.findings.overview import findings

        return findings(self._study)

    @property
    def trials(self) -> "pd.DataFrame":
        """A row per trial, as in trials.csv."""
        from reports import tables

        return tables.trials(self._study)

    @property
    def leaderboard(self) -> "pd.DataFrame":
        """A row per confirmed configuration, the best by validation first."""
        from reports import tables

        return tables.leaderboard(self._study)

    def grid(self, metric: Objective = "auc") -> "pd.DataFrame":
        """Returns the grid's validation scores, with the values of its two axes as labels.

        Args:
            metric: "auc" or "logloss".

        Example:
            >>> result.grid("auc").loc[2, 4]  # 2 layers, 4 heads
        """
        from reports import tables

        if metric not in ("auc", "logloss"):
            raise InputError(f"the metric should be 'auc' or 'logloss', but is {metric!r}")
        if self._study.grid is None:
            raise InputError("this study has no grid: no model searches the grid's axes")
        return tables.grid(self._study, metric)

    @property
    def figures(self) -> "dict[str, Figure]":
        """The report's plotly figures by name."""
        from reports.figures import figures

        return figures(self._study)


def results_folder(run: Path) -> Path:
    """A zip is never written to, so its results go into a folder beside it."""
    return run.with_name(f"{run.stem}-report") if run.is_file() else run
