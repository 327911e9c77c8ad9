"""A study as a report takes it: its records, and what its study file asked for."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from reports.records import REQUEST_FIGURES, BlendRecord, Objective, TrialRecord


@dataclass(frozen=True)
class Searched:
    """The values that a searched parameter may take: `choices`, or else `low` to `high`."""

    choices: list[Any] | None = None
    low: float | None = None
    high: float | None = None
    log: bool = False
    # Whether the option itself allows anything below and above these values.
    can_go_lower: bool = True
    can_go_higher: bool = True
    allows: Callable[[float], bool] = field(default=lambda value: value > 0, compare=False)
    is_training: bool = False  # whether a study file has it under `training`

    @property
    def count(self) -> float:
        """How many values there are; infinite in a continuous range."""
        if isinstance(self.low, int) and isinstance(self.high, int):
            return self.high - self.low + 1
        return len(self.choices) if self.choices else math.inf


@dataclass(frozen=True)
class Retrial:
    """A cell once more at other settings, which may suit its value on `axis` better."""

    axis: str
    position: tuple[int, int]
    changes: dict[str, Any]
    configuration: str


@dataclass(frozen=True)
class GridLayout:
    """One map of the grid."""

    model: str
    rows: str
    columns: str  # "" for a lone axis, and that is then the only column's value too
    row_values: list[Any]
    column_values: list[Any]
    seeds: int  # rounds, a cell's r-th smallest seed being its round r; 0: only the search's trials
    # The controlled grid's configuration per cell, rows × columns. Empty until the search has a
    # winner. Grid trials of other configurations belong to an earlier winner.
    configurations: list[list[str]] = field(default_factory=list)
    sequential: bool = False  # for `grid.seeds: auto`, where `seeds` is the most rounds
    judged_elsewhere: str = ""  # a side whose verdict comes from an earlier map
    held: dict[str, Any] = field(default_factory=dict)  # the other searched parameters
    shared: set[str] = field(default_factory=set)  # the cells that another map has too
    retrials: list[Retrial] = field(default_factory=list)  # they run only for a value that loses

    @property
    def axes(self) -> list[tuple[str, list[Any]]]:
        """The name and the values of the rows, and then of the columns."""
        return [(self.rows, self.row_values), (self.columns, self.column_values)]

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.axes if name]

    @property
    def judged(self) -> list[str]:
        """The axes whose verdicts come from this map."""
        varied = (name for name, values in self.axes if len(values) > 1)
        return [name for name in varied if name != self.judged_elsewhere]

    @property
    def positions(self) -> list[tuple[int, int]]:
        return list(itertools.product(range(len(self.row_values)), range(len(self.column_values))))

    def params(self, position: tuple[int, int]) -> dict[str, Any]:
        sides = zip(self.axes, position, strict=True)
        return {name: values[index] for (name, values), index in sides if name}


@dataclass(frozen=True)
class Study:
    name: str
    objective: Objective
    margin: float  # differences in the objective below this don't matter
    trials: list[TrialRecord]  # in the order of their numbers
    searched: dict[str, dict[str, Searched]]  # every label, in the file's order
    first_rung: dict[str, float]  # label -> the epoch from which it is pruned, where it is
    reduction_factor: float
    grid: GridLayout | None  # its first map
    # label -> the current top configurations, best first. Confirm trials of other configurations
    # belong to an earlier winner: they are counted as scored on test, and never pooled.
    finalists: dict[str, list[str]]
    winner: str | None  # a finalist, chosen by validation; it may have no confirm trial yet
    planned: dict[str, int]  # trials by stage
    done: dict[str, int]
    dataset: dict[str, Any]  # as under `dataset` in summary.json
    environment: dict[str, dict[str, str]]  # "versions" and "hardware"
    study_yaml: str
    command: str
    notes: list[str] = field(default_factory=list)
    reference: str | None = None  # the label that the other models are compared with
    decisions: list[str] = field(default_factory=list)  # sentences on what the study decided
    blend: BlendRecord | None = None
    needs: list[str] = field(default_factory=list)  # the paths that `study_yaml` reads
    winner_yaml: str = ""  # as `study_yaml`, with the winner alone and its values fixed
    lacks_data: bool = False  # whether the data was a DataFrame, which `study_yaml` can't name
    further_maps: list[GridLayout] = field(default_factory=list)
    latency_limit_ms: float | None = None
    timed_rows: int = 500  # the candidates of the request that each latency is for
    too_slow: int = 0  # how many of the search's proposals were not trained for that reason

    @property
    def maps(self) -> list[GridLayout]:
        return [self.grid, *self.further_maps] if self.grid else []

    @property
    def metrics(self) -> list[Objective]:
        """The figures that are charted and compared: AUC and Logloss, after any other objective,
        or else before the per-request AUC."""
        always: list[Objective] = ["auc", "logloss"]
        if self.objective not in always:
            return [self.objective, *always]
        return always + self.request_figures[:1]

    @property
    def recorded(self) -> list[Objective]:
        """All the figures that every trial has."""
        return list(dict.fromkeys(self.metrics + self.request_figures))

    @cached_property
    def request_figures(self) -> list[Objective]:
        measured = [each for trial in self.trials for each in (trial.best, trial.test) if each]
        return [
            name
            for name in REQUEST_FIGURES
            if measured and all(getattr(each, name) is not None for each in measured)
        ]

    @property
    def configurations_scored_on_test(self) -> int:
        return len({trial.configuration for trial in self.trials if trial.test})

    def of_stage(self, stage: str, model: str | None = None) -> list[TrialRecord]:
        return [t for t in self.trials if t.stage == stage and model in (None, t.model)]

    def open_parameters(self, model: str) -> list[str]:
        """The parameters that the search or the grid varies."""
        axes = [name for each in self.maps if each.model == model for name in each.names]
        return list(dict.fromkeys([*self.searched.get(model, {}), *axes]))

    def varied(self, trial: TrialRecord) -> dict[str, Any]:
        """The part of a trial's parameters that the study chose."""
        names = self.open_parameters(trial.model)
        return {name: trial.params[name] for name in names if name in trial.params}
