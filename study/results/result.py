"""A run folder as tables and figures."""

import json
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reports.inputs import Objective
from study.errors import InputError
from study.results.notes import notes_on_run
from study.results.report_input import report_input
from study.stages.standings import Standings
from study.store.folder import RunFolder

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure


class StudyResult:
    """A study as its records stood when it was loaded. Get one from `load_run` or `run_study`."""

    def __init__(self, folder: RunFolder) -> None:
        spec, facts = folder.read_study()
        records = [record for record in folder.records() if record.model in spec.spaces]
        self._standings = Standings(spec, records)
        self._study = report_input(
            self._standings, facts, notes_on_run(self._standings, folder.damaged())
        )
        self.folder: Path = folder.path
        self.report: Path = folder.path / "report.html"

    def __repr__(self) -> str:
        return f"<StudyResult {self._study.name!r}, {len(self._study.trials)} trials>"

    @property
    def finished(self) -> bool:
        """Whether every planned trial has run."""
        return self._study.done == self._study.planned

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What summary.json holds."""
        summary: dict[str, Any] = json.loads(self._files["summary.json"])
        return summary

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
        """The validation grid of `auc` or `logloss`."""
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

    @cached_property
    def _files(self) -> dict[str, str]:
        from reports.outputs import render

        return render(self._study)
