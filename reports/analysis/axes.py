"""Whether each axis of a controlled grid matters, and whether the grid needs another round."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from reports.analysis import blocks, factorial
from reports.analysis.cells import Cells, controlled_cells
from reports.analysis.intervals import USELESS_HALF_WIDTH, Interval
from reports.analysis.ranking import CEILING, is_number, scored
from reports.inputs import GridLayout, Study
from reports.records import Objective, TrialRecord, direction
from reports.wording import phrases

SAME_TIME = 1.1  # training times within this factor count as equal, as machines vary that much
UNRELIABLE = 0.25  # a value that loses more than this share of its trials is not recommended


@dataclass(frozen=True)
class AxisVerdict:
    """One entry of `grid.axes` in summary.json. docs/report.md describes each attribute."""

    name: str
    verdict: blocks.Verdict = "inconclusive"
    sentence: str = ""
    effect: float | None = None
    low: float | None = None
    high: float | None = None
    best: Any = None
    worst: Any = None
    cheapest: Any = None
    as_good: list[Any] = field(default_factory=list)
    interaction: bool = False
    outlying_cells: list[dict[str, Any]] = field(default_factory=list)
    unstable_cells: list[dict[str, Any]] = field(default_factory=list)
    needs_seeds: bool = True

    @property
    def span(self) -> str:
        """The effect's interval, as text."""
        if self.low is None or self.high is None or self.effect is None:
            return phrases.MISSING
        if not self.low and self.high - self.effect > USELESS_HALF_WIDTH:
            return phrases.TOO_WIDE
        return f"{phrases.gap(self.low)} to {phrases.gap(self.high)}"

    @property
    def has_exceptions(self) -> bool:
        return bool(self.interaction or self.outlying_cells or self.unstable_cells)


def needs_another_round(
    trials: Iterable[TrialRecord], layout: GridLayout, objective: Objective, margin: float
) -> bool:
    """Whether a grid with `grid.seeds: auto` should run every cell once more.

    It stops once every axis with several values has a verdict, when more seeds can't give one, or
    after `layout.seeds` rounds. The report reaches the same verdicts from the same trials.
    """
    cells = controlled_cells(trials, layout)
    if cells is None or not cells.rounds:
        return True
    undecided = any(axis.needs_seeds for axis in axis_verdicts(cells, objective, margin))
    return undecided and cells.rounds < layout.seeds


def study_axes(study: Study, cells: Cells) -> list[AxisVerdict]:
    """The report's verdicts. They name their model if there are several, as another may win."""
    axes = axis_verdicts(cells, study.objective, study.margin)
    if len(study.searched) < 2:
        return axes
    whose = f"For {cells.layout.model}, "
    return [replace(a, sentence=whose + a.sentence[0].lower() + a.sentence[1:]) for a in axes]


def axis_verdicts(cells: Cells, objective: Objective, margin: float) -> list[AxisVerdict]:
    """A verdict for each axis that has several values, rows first. None for a search's grid."""
    if not cells.controlled:
        return []
    last = cells.rounds >= cells.layout.seeds
    analysis = factorial.analyse(cells.merits(objective), margin, cells.independent, last)
    return [
        _verdict(cells, analysis, axis, objective, margin)
        for axis, count in enumerate(cells.shape)
        if count > 1
    ]


def value_means(cells: Cells, axis: int, metric: Objective, margin: float) -> dict[int, Interval]:
    """Each value's mean over the other axis, by its index, with the noise behind the verdict.

    Empty where there is no measure of that noise, as in a search's grid.
    """
    if not cells.controlled:
        return {}
    effect = factorial.analyse(cells.merits(metric), margin, cells.independent).effects[axis]
    pairs = zip(effect.means.tolist(), effect.half_widths.tolist(), strict=True) if effect else ()
    return {
        index: Interval(direction(metric) * mean, half_width, limits=(0.0, CEILING[metric]))
        for index, (mean, half_width) in enumerate(pairs)
        if not np.isnan(mean)
    }


def _verdict(
    cells: Cells, analysis: factorial.Analysis, axis: int, objective: Objective, margin: float
) -> AxisVerdict:
    name, values = cells.layout.axes[axis]
    effect = analysis.effects[axis]
    if effect is None:
        return _unmeasured(cells, analysis, axis)
    absent = [value for value, mean in zip(values, effect.means, strict=True) if np.isnan(mean)]
    found = AxisVerdict(
        name=name,
        # A value without a result can't have been shown equivalent to the others.
        verdict="inconclusive" if absent and effect.verdict == "equivalent" else effect.verdict,
        effect=effect.size,
        low=effect.low,
        high=min(effect.high, CEILING[objective]),
        best=values[int(np.nanargmax(effect.means))],
        worst=values[int(np.nanargmin(effect.means))],
        cheapest=values[_cheapest(cells, analysis, axis, effect.as_good)],
        as_good=[values[index] for index in effect.as_good],
        interaction=analysis.interacts,
        outlying_cells=[
            {"cell": cells.at[position].params, "difference": direction(objective) * gap}
            for position, gap in analysis.outlying.items()
        ],
        unstable_cells=[cells.at[position].params for position in _unstable(cells, analysis)],
        needs_seeds=effect.verdict == "inconclusive",
    )
    sentences = [
        _finding(found, cells, absent, phrases.METRICS[objective], margin),
        *_exceptions(cells, analysis, axis),
    ]
    return replace(found, sentence=" ".join(sentences))


def _unmeasured(cells: Cells, analysis: factorial.Analysis, axis: int) -> AxisVerdict:
    name = cells.layout.axes[axis][0]
    with_result = int((~np.isnan(analysis.means)).any(axis=1 - axis).sum())
    reason = "there are too few results to measure the noise between seeds"
    if not cells.rounds:
        reason = "not every cell has run yet"
    elif with_result < 2:
        reason = "fewer than two of its values have a result"
    # One lost trial may be bad luck, but a value that loses several would go on losing them.
    hopeless = with_result < 2 and cells.rounds * cells.shape[1 - axis] > 1
    sentence = f"It is not known whether the choice of {name} matters: {reason}."
    return AxisVerdict(name, sentence=sentence, needs_seeds=not hopeless)


def _unstable(cells: Cells, analysis: factorial.Analysis) -> dict[factorial.Position, list[str]]:
    """What happened to each trial that was ruined or diverged, by cell."""
    events: dict[factorial.Position, list[str]] = {}
    for position, cell in cells.at.items():
        for number, trial in enumerate(cell.by_round):
            if shortfall := analysis.ruined.get((*position, number)):
                events.setdefault(position, []).append(
                    f"scored {phrases.gap(shortfall)} worse than expected"
                )
            elif trial.state == "diverged":
                events.setdefault(position, []).append("diverged")
    return events


def _cheapest(cells: Cells, analysis: factorial.Analysis, axis: int, candidates: list[int]) -> int:
    """The fewest parameters, then the least time, and then the smallest or first value."""
    present, values = ~np.isnan(analysis.means), cells.layout.axes[axis][1]
    trials = [scored(cell.by_round) for at, cell in cells.at.items() if present[at]]
    costs = [np.mean([(t.parameters or 0, t.seconds) for t in own], axis=0) for own in trials]
    averages = factorial.level_weights(present, axis) @ np.array(costs)
    cost = dict(zip(np.flatnonzero(present.any(axis=1 - axis)), averages, strict=True))

    lost = np.zeros(len(values))
    for position, events in _unstable(cells, analysis).items():
        lost[position[axis]] += len(events) / (cells.rounds * cells.shape[1 - axis])
    candidates = [k for k in candidates if lost[k] <= UNRELIABLE] or candidates
    fewest = min(cost[k][0] for k in candidates)
    candidates = [k for k in candidates if cost[k][0] < fewest + 0.5]
    if cells.times_compare:
        quickest = min(cost[k][1] for k in candidates)
        candidates = [k for k in candidates if cost[k][1] <= max(quickest, SAME_TIME * quickest)]
    return min(candidates, key=values.__getitem__) if all(map(is_number, values)) else candidates[0]


def _finding(axis: AxisVerdict, cells: Cells, absent: list[Any], metric: str, margin: float) -> str:
    assert axis.effect is not None and axis.high is not None
    size, high = f"{phrases.gap(axis.effect)} {metric}", phrases.gap(axis.high)
    interval = phrases.interval_in_words(axis.span)
    best, worst, cheapest = map(phrases.short, (axis.best, axis.worst, axis.cheapest))
    choice = f"choice of {axis.name}"
    missing = f"{axis.name} {phrases.listed(map(phrases.short, absent))} gave no result"
    if axis.verdict == "equivalent":
        return (
            f"The {choice} does not matter{' on average' * axis.has_exceptions}: its values are "
            f"at most {high} {metric} apart, within the margin of {margin:g}, and the cheapest "
            f"is {cheapest}."
        )
    if axis.verdict == "differs":
        advice = f"the cheapest value that is as good as the best is {cheapest}"
        if axis.cheapest == axis.best:
            advice = f"no cheaper value is shown to be as good as {best}"
        return (
            f"The {choice} matters: {axis.name} {best} beats {axis.name} {worst} by {size} "
            f"({interval}), and {advice}" + (f"; {missing}." if absent else ".")
        )
    if not axis.needs_seeds:
        return (
            f"The {choice} can't be judged in full: {missing}, though the other values are at "
            f"most {high} {metric} apart."
        )
    if axis.high < margin:
        return (
            f"The {choice} seems not to matter, as its values are at most {high} {metric} apart, "
            "but only a second round can show whether a ruined trial was bad luck or a bad cell."
        )
    return (
        f"It is not known whether the {choice} matters: after "
        f"{phrases.counted(cells.rounds, 'seed')} per cell, its values are {size} apart, but the "
        f"true gap may lie on either side of the margin of {margin:g} ({interval})"
        + (f"; {missing}." if absent else ".")
    )


def _interaction(cells: Cells, analysis: factorial.Analysis, axis: int) -> str:
    """Gives the gap that changes most along the other axis, at both of its extremes."""
    (name, own), (other, values) = cells.layout.axes[axis], cells.layout.axes[1 - axis]
    merits = np.moveaxis(analysis.means, axis, 0)
    leads = merits[:, None] - merits
    changes = np.fmax.reduce(leads, 2) - np.fmin.reduce(leads, 2)
    first, second = divmod(int(np.nanargmax(changes)), len(own))
    lead = leads[first, second]
    extremes = " but ".join(
        f"{phrases.signed(lead[at])} at {other} {phrases.short(values[at])}"
        for at in (int(np.nanargmax(lead)), int(np.nanargmin(lead)))
    )
    return (
        f"Its effect depends on {other}: the lead of {name} {phrases.short(own[first])} over "
        f"{phrases.short(own[second])} is {extremes}."
    )


def _exceptions(cells: Cells, analysis: factorial.Analysis, axis: int) -> Iterator[str]:
    """Sentences on what an average over the other axis would hide."""
    if analysis.interacts:
        yield _interaction(cells, analysis, axis)
    for position, gap in analysis.outlying.items():
        yield (
            f"The cell at {cells.at[position].name} is {phrases.gap(abs(gap))} "
            f"{'better' if gap > 0 else 'worse'} than its row and column predict."
        )
    lost = [
        f"a trial that {event} ({cells.at[position].name})"
        for position, events in _unstable(cells, analysis).items()
        for event in events
    ]
    if lost:
        yield f"This leaves out {phrases.listed(lost)}."
