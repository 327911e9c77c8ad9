"""Whether any two cells of the grid differ, and which cells are as good as the best."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from reports.analysis import blocks
from reports.analysis.cells import Cells
from reports.analysis.factorial import RUINED_MARGINS, Position
from reports.analysis.intervals import ALPHA, USELESS_HALF_WIDTH, Floats, Interval, look_level
from reports.analysis.ranking import CEILING
from reports.inputs import Study
from reports.records import direction
from reports.wording import phrases


@dataclass(frozen=True)
class AxisEffect:
    """The gap between an axis's best and worst value, averaged over the other axis."""

    name: str
    best: Any
    worst: Any
    size: Interval
    p_value: float


@dataclass(frozen=True)
class GridVerdict:
    verdict: blocks.Verdict | Literal["uncontrolled"]
    sentence: str
    judgement: blocks.Judgement | None = None
    best: Position | None = None
    tied: list[Position] = field(default_factory=list)  # with the best, which is one of them
    recommended: Position | None = None
    effects: list[AxisEffect] = field(default_factory=list)
    interaction_p_value: float | None = None
    seeds_needed: int | None = None


def verdict(study: Study, cells: Cells) -> GridVerdict:
    grid = _name(study, cells)
    if not cells.controlled and cells.layout.seeds:
        return GridVerdict(
            "uncontrolled",
            f"The {grid} has no verdict yet, because its first round of seeds has not finished; "
            "until then its cells show search trials.",
        )
    if not cells.controlled:
        return GridVerdict(
            "uncontrolled",
            f"The {grid} is uncontrolled: it is read off search trials, which share one seed "
            "and may differ in other settings, so it can't show that one cell beats another.",
        )
    if not cells.can_compare:
        lacks = "one seed per cell is too few"
        if len(cells.compared) < 2:
            lacks = "fewer than two cells have a result"
        return GridVerdict("inconclusive", f"The cells of the {grid} can't be compared: {lacks}.")

    merits = direction(study.objective) * cells.scores(study.objective)
    sequential, ceiling = cells.layout.sequential, CEILING[study.objective]
    judgement = blocks.judge(
        merits, study.margin, look_level(cells.rounds) if sequential else ALPHA
    )
    judgement = replace(judgement, largest_difference=min(judgement.largest_difference, ceiling))
    whole_grid = len(cells.compared) == len(cells.at)
    # Cells that have no result can't have been shown equivalent to the rest.
    withheld = judgement.verdict == "equivalent" and not whole_grid
    # A sequential grid stops when its axes are decided, so a higher cap would not settle this.
    open_question = judgement.verdict == "inconclusive" and not sequential
    needed = blocks.seeds_to_settle(merits, study.margin) if open_question else None
    effects, interaction = _effects(cells, merits, ceiling)
    tied = cells.tied_with_best(study.objective)
    # In a very noisy grid even a poor cell can't be told from the best, but it is not recommended.
    gaps = dict(zip(cells.compared, merits.mean(axis=1).max() - merits.mean(axis=1), strict=True))
    close = [position for position in tied if gaps[position] <= RUINED_MARGINS * study.margin]
    return GridVerdict(
        verdict="inconclusive" if withheld else judgement.verdict,
        sentence=_sentence(study, cells, judgement, needed),
        judgement=judgement,
        best=cells.ranked(study.objective)[0],
        tied=tied,
        recommended=min(close, key=lambda position: _cost(cells, position)),
        effects=effects,
        interaction_p_value=interaction,
        seeds_needed=needed,
    )


def _name(study: Study, cells: Cells) -> str:
    whose = f" of {cells.layout.model}" if len(study.searched) > 1 else ""
    return f"{cells.layout.rows} × {cells.layout.columns} grid{whose}"


def _cost(cells: Cells, position: Position) -> tuple[int, float]:
    """Parameters count first, because seconds also depend on the machine's other work."""
    trials = cells.at[position].counted
    seconds = float(np.mean([t.seconds for t in trials])) if cells.times_compare else 0.0
    return trials[0].parameters or 0, seconds


def rectangle(cells: Cells) -> tuple[list[int], list[int]]:
    """Rows and columns without a hole. Over a hole, one axis's effect would leak into the other."""
    filled = cells.is_compared
    rows, columns = np.flatnonzero(filled.any(axis=1)), np.flatnonzero(filled.any(axis=0))
    inside = filled[np.ix_(rows, columns)]
    options = [(rows[inside.all(axis=1)], columns), (rows, columns[inside.all(axis=0)])]
    rows, columns = max(options, key=lambda option: len(option[0]) * len(option[1]))
    return rows.tolist(), columns.tolist()


def _effects(cells: Cells, merits: Floats, ceiling: float) -> tuple[list[AxisEffect], float | None]:
    rows, columns = rectangle(cells)
    if not rows or not columns:
        return [], None
    layout, chosen = cells.layout, [cells.compared.index((i, j)) for i in rows for j in columns]
    scores = merits[chosen].reshape(len(rows), len(columns), cells.seeds)
    effects = []
    for name, values, levels in (
        (layout.rows, [layout.row_values[i] for i in rows], scores.mean(axis=1)),
        (layout.columns, [layout.column_values[j] for j in columns], scores.mean(axis=0)),
    ):
        if len(values) > 1:
            means = levels.mean(axis=1)
            best, worst = int(means.argmax()), int(means.argmin())
            half_width = float(blocks.simultaneous_half_widths(levels)[best, worst])
            size = Interval(float(np.ptp(means)), half_width, limits=(-ceiling, ceiling))
            p_value = blocks.p_all_alike(levels)
            effects.append(AxisEffect(name, values[best], values[worst], size, p_value))
    return effects, blocks.p_no_interaction(scores) if len(effects) == 2 else None


def _sentence(study: Study, cells: Cells, judgement: blocks.Judgement, needed: int | None) -> str:
    grid, metric = _name(study, cells), phrases.METRICS[study.objective]
    bound = f"{phrases.gap(judgement.largest_difference)} {metric}"
    margin = f"the margin of {study.margin:g} {metric}"
    missing = len(cells.at) - len(cells.compared)
    left_out = f" This leaves out {phrases.counted(missing, 'cell')}." if missing else ""
    if judgement.verdict == "differs":
        return (
            f"The cells of the {grid} differ ({phrases.p_value(judgement.p_value)}): the best and "
            f"the worst are {phrases.gap(judgement.difference)} {metric} apart.{left_out}"
        )
    if judgement.verdict == "equivalent" and not missing:
        return (
            f"The cells of the {grid} are equivalent: no two differ by more than {bound}, which "
            f"is within {margin}."
        )
    opening = f"It is not known whether any two cells of the {grid} differ"
    if judgement.verdict == "equivalent":
        return (
            f"{opening}: {phrases.counted(missing, 'cell')} could not be compared, though the "
            f"other {len(cells.compared)} lie within {margin}."
        )
    reason = f"two cells could still be up to {bound} apart"
    if judgement.largest_difference - judgement.difference > USELESS_HALF_WIDTH:
        reason = "the means of single cells are too noisy to compare"
    seeds = f"About {needed}" if needed else f"More than {max(blocks.SEED_COUNTS[-1], cells.seeds)}"
    remedy = "" if cells.layout.sequential else f" {seeds} seeds per cell would settle it."
    return (
        f"{opening} by more than {margin}: with {cells.seeds} seeds per cell, {reason}."
        f"{remedy}{left_out}"
    )
