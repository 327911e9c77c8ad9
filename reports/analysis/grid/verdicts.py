"""Whether each axis of the grid matters, which cell to take, and whether to run another round."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from reports.analysis.grid.cells import Cells
from reports.analysis.grid.departures import Position
from reports.analysis.grid.factorial import Analysis, Effect, Verdict, analyse, level_weights
from reports.analysis.grid.fairness import Hearing, Reprieve, hear
from reports.analysis.intervals import ROUNDING, USELESS_HALF_WIDTH, Interval
from reports.analysis.ranking import CEILING, is_number, scored
from reports.inputs import Retrial
from reports.records import Objective, direction

SAME_TIME = 1.1  # training times within this factor count as equal, as machines vary that much
UNRELIABLE = 0.25  # a value that loses more than this share of its trials is not recommended

# What keeps an axis from its verdict. With the first four, it has no interval either.
Obstacle = Literal[
    "no round",
    "few values",
    "few results",
    "seeds alike",
    "absent values",
    "ruined trial",
    "seed noise",
    "row noise",
    "cut off",
    "other settings",
    "no retrial",
]


@dataclass(frozen=True)
class AxisVerdict:
    """docs/report.md describes these under `grid.axes`."""

    name: str
    verdict: Verdict
    obstacle: Obstacle | None
    needs_seeds: bool
    effect: float | None = None
    low: float | None = None
    high: float | None = None
    best: Any = None
    worst: Any = None
    cheapest: Any = None
    as_good: list[Any] = field(default_factory=list)
    beaten: list[Any] = field(default_factory=list)  # shown to be worse than the best
    absent: list[Any] = field(default_factory=list)  # without any result
    means: dict[int, Interval] = field(default_factory=dict)  # by the value's index
    reprieves: list[Reprieve] = field(default_factory=list)
    awaited: list[Retrial] = field(default_factory=list)
    evidence: Effect | None = field(default=None, compare=False)

    @property
    def is_too_wide(self) -> bool:
        return not self.low and (self.high or 0) - (self.effect or 0) > 4 * USELESS_HALF_WIDTH


@dataclass(frozen=True)
class Crossing:
    """The lead of one value over another, where along the other axis it is largest and least."""

    first: Any
    second: Any
    other_axis: str
    leads: list[tuple[Any, float]]


@dataclass(frozen=True)
class GridVerdict:
    """The verdicts on one map's axes, and what follows from them for its cells."""

    cells: Cells
    objective: Objective
    margin: float
    analysis: Analysis
    sides: list[AxisVerdict]  # those with several values; none in a search's grid
    covers_rows: bool  # whether the intervals allow for the chance in the validation rows

    @property
    def axes(self) -> list[AxisVerdict]:
        """The sides whose verdicts come from this map."""
        return [each for each in self.sides if each.name in self.cells.layout.judged]

    @property
    def wants_a_round(self) -> bool:
        """Whether a grid with `grid.seeds: auto` should run every cell once more."""
        most = self.cells.layout.seeds
        return self.cells.rounds < most and any(
            axis.evidence.is_worth_a_round(most)
            if axis.evidence and axis.obstacle == "seed noise"
            else axis.needs_seeds
            for axis in self.axes
        )

    @property
    def verdict(self) -> Verdict | Literal["uncontrolled"]:
        if not self.cells.controlled:
            return "uncontrolled"
        verdicts, of_cells = {axis.verdict for axis in self.sides}, self.analysis.of_cells
        if "differs" in verdicts or (of_cells and of_cells.verdict == "differs"):
            return "differs"
        is_plain = not self.departs and len(self.cells.compared) == len(self.cells.at)
        return "equivalent" if verdicts == {"equivalent"} and is_plain else "inconclusive"

    @property
    def departs(self) -> bool:
        """Whether the cells are more than the sum of the axes' effects."""
        return bool(self.analysis.interacts or self.analysis.outlying)

    @property
    def has_exceptions(self) -> bool:
        return self.departs or bool(self.unstable)

    @property
    def unstable(self) -> dict[Position, list[float | None]]:
        return _unstable(self.cells, self.analysis)

    @property
    def p_value(self) -> float | None:
        values = [effect.p_value for effect in self._effects]
        return min(1.0, len(values) * min(values)) if values else None

    @property
    def largest_difference(self) -> float | None:
        highs = [effect.high for effect in self._effects]
        return min(max(highs), CEILING[self.objective]) if highs else None

    @property
    def seeds_needed(self) -> int | None:
        """The rounds in all that would decide every axis that more seeds may decide."""
        open_axes = [axis for axis in self.axes if axis.obstacle == "seed noise"]
        rounds = [axis.evidence.rounds_needed for axis in open_axes if axis.evidence]
        return max(filter(None, rounds)) if rounds and None not in rounds else None

    @property
    def best(self) -> Position | None:
        has_one = self.cells.controlled and self.cells.compared
        return self.cells.best(self.objective) if has_one else None

    @property
    def tied(self) -> list[Position]:
        """The compared cells that are not shown to be worse than the best by the margin."""
        if not self.sides or not all(axis.evidence for axis in self.sides):
            return []
        at, analysis = self.cells.at, self.analysis
        beaten = {p for p in at if any(at[p].params[a.name] in a.beaten for a in self.sides)}
        if self.departs:
            beaten |= {position for position, gap in analysis.outlying.items() if gap < 0}
            if analysis.of_cells:
                places = np.argwhere(analysis.present)[analysis.of_cells.is_beaten]
                beaten |= {(i, j) for i, j in places.tolist()}
            beaten -= set(self._close_to_best)
        beaten.discard(self.best)
        return [position for position in self.cells.compared if position not in beaten]

    @property
    def recommended(self) -> Position | None:
        """Each axis at its cheapest good value. Where that cell was lost, or the axes don't tell
        all, the cheapest cell that is as good."""
        at, tied = self.cells.at, self.tied
        good = [p for p in tied if all(at[p].params[a.name] in a.as_good for a in self.sides)]
        if self.departs or not good:
            good = [position for position in self._close_to_best if position in tied]
        cheapest = {axis.name: axis.cheapest for axis in self.sides}

        def cost(position: Position) -> tuple[bool, int, float]:
            """Parameters before seconds, which also depend on the machine's other work."""
            trials = at[position].counted
            seconds = float(np.mean([t.seconds for t in trials])) * self.cells.times_compare
            is_advised = cheapest.items() <= at[position].params.items()
            return not is_advised, trials[0].parameters or 0, seconds

        return min(good, key=cost, default=None)

    def crossing(self, name: str) -> Crossing:
        """The gap on this axis that changes most along the other."""
        axes = self.cells.layout.axes
        axis = [each for each, _ in axes].index(name)
        (_, own), (other, values) = axes[axis], axes[1 - axis]
        merits = np.moveaxis(self.analysis.means, axis, 0)
        leads = merits[:, None] - merits
        changes = np.fmax.reduce(leads, 2) - np.fmin.reduce(leads, 2)
        first, second = divmod(int(np.nanargmax(changes)), len(own))
        lead = leads[first, second]
        ends = [(values[at], float(lead[at])) for at in (np.nanargmax(lead), np.nanargmin(lead))]
        return Crossing(own[first], own[second], other, ends)

    @property
    def _effects(self) -> list[Effect]:
        effects = [*(axis.evidence for axis in self.sides), self.analysis.of_cells]
        return [effect for effect in effects if effect]

    @property
    def _close_to_best(self) -> list[Position]:
        merits = direction(self.objective) * self.cells.means(self.objective)
        compared = self.cells.compared
        floor = max((merits[position] for position in compared), default=0.0) - self.margin
        return [position for position in compared if merits[position] >= floor]


def judge(cells: Cells, objective: Objective, margin: float) -> GridVerdict:
    replicates = cells.replicates(objective)
    analysis = analyse(cells.merits(objective), margin, replicates, cells.shared_seeds)
    axes = [
        _axis(cells, analysis, axis, objective, covers_rows=replicates is not None)
        for axis, count in enumerate(cells.shape)
        if cells.controlled and count > 1
    ]
    return GridVerdict(cells, objective, margin, analysis, axes, replicates is not None)


def _axis(
    cells: Cells, analysis: Analysis, axis: int, objective: Objective, covers_rows: bool
) -> AxisVerdict:
    (name, values), levels = cells.layout.axes[axis], np.array(analysis.levels(axis))
    if not cells.rounds:
        return AxisVerdict(name, "inconclusive", "no round", needs_seeds=True)
    if len(levels) < 2:
        # One lost trial may be bad luck, but a value that loses several would go on losing them.
        trials_per_value = cells.rounds * len(cells.at) // len(values)
        return AxisVerdict(name, "inconclusive", "few values", needs_seeds=trials_per_value == 1)
    if (effect := analysis.effects[axis]) is None:
        return AxisVerdict(name, "inconclusive", "few results", needs_seeds=True)
    if not covers_rows and cells.rounds > 1 and effect.high - effect.size < ROUNDING < effect.size:
        # Nothing then measures chance, and the interval would have no width.
        return AxisVerdict(name, "inconclusive", "seeds alike", needs_seeds=False)

    hearing = hear(cells, analysis, axis, objective)
    spared = [each.value for each in hearing.reprieves]
    obstacle: Obstacle | None = None
    if not hearing.stands:
        obstacle = _unfairness(hearing)
    elif effect.verdict == "inconclusive":
        obstacle = "seed noise" if effect.seeds_may_decide else "row noise"
    elif effect.verdict == "equivalent":
        # One trial can't show whether its cell is bad or unlucky. Another round will.
        if analysis.ruined and cells.rounds == 1 < cells.layout.seeds:
            obstacle = "ruined trial"
        elif len(levels) < len(values):
            obstacle = "absent values"
    sign, limits = direction(objective), (0.0, CEILING[objective])
    as_good = levels[effect.is_as_good].tolist()
    means = zip(levels.tolist(), effect.means.tolist(), effect.half_widths.tolist(), strict=True)
    return AxisVerdict(
        name=name,
        verdict="inconclusive" if obstacle else effect.verdict,
        obstacle=obstacle,
        needs_seeds=obstacle in ("seed noise", "ruined trial"),
        effect=effect.size,
        low=effect.low,
        high=min(effect.high, CEILING[objective]),
        best=values[levels[effect.means.argmax()]],
        worst=values[levels[effect.means.argmin()]],
        cheapest=values[_cheapest(cells, analysis, axis, as_good)],
        as_good=[values[index] for index in as_good],
        beaten=[values[index] for index in levels[effect.is_beaten] if values[index] not in spared],
        absent=[value for index, value in enumerate(values) if index not in levels],
        means={index: Interval(sign * mean, reach, limits=limits) for index, mean, reach in means},
        reprieves=hearing.reprieves,
        awaited=hearing.awaited,
        evidence=effect,
    )


def _unfairness(hearing: Hearing) -> Obstacle:
    if hearing.awaited:
        return "no retrial"
    return "other settings" if all(each.changes for each in hearing.reprieves) else "cut off"


def _unstable(cells: Cells, analysis: Analysis) -> dict[Position, list[float | None]]:
    """By cell, how far each ruined trial fell short, and None for each that diverged."""
    lost: dict[Position, list[float | None]] = {}
    for position, cell in cells.at.items():
        for number, trial in enumerate(cell.by_round):
            shortfall = analysis.ruined.get((*position, number))
            if shortfall or trial.state == "diverged":
                lost.setdefault(position, []).append(shortfall)
    return lost


def _cheapest(cells: Cells, analysis: Analysis, axis: int, candidates: list[int]) -> int:
    """The fewest parameters, then the least time, and then the smallest or first value."""
    present, values = analysis.present, cells.layout.axes[axis][1]
    trials = [scored(cell.by_round) for at, cell in cells.at.items() if present[at]]
    costs = [np.mean([(t.parameters or 0, t.seconds) for t in own], axis=0) for own in trials]
    averages = level_weights(present, axis) @ np.array(costs)
    cost = dict(zip(analysis.levels(axis), averages, strict=True))

    lost = np.zeros(len(values))
    for position, events in _unstable(cells, analysis).items():
        lost[position[axis]] += len(events) / (cells.rounds * len(cells.at) / len(values))
    candidates = [k for k in candidates if lost[k] <= UNRELIABLE] or candidates
    fewest = min(cost[k][0] for k in candidates)
    candidates = [k for k in candidates if cost[k][0] < fewest + 0.5]
    if cells.times_compare:
        quickest = min(cost[k][1] for k in candidates)
        candidates = [k for k in candidates if cost[k][1] <= max(quickest, SAME_TIME * quickest)]
    return min(candidates, key=values.__getitem__) if all(map(is_number, values)) else candidates[0]
