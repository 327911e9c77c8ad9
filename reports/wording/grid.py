"""Sentences on the grid: on each axis, and on its cells."""

import math
from collections.abc import Iterator

from reports.analysis.findings import Findings
from reports.analysis.grid.cells import Cell
from reports.analysis.grid.factorial import MANY_SEEDS, Effect
from reports.analysis.grid.verdicts import AxisVerdict, GridVerdict, Obstacle
from reports.inputs import Study
from reports.wording import phrases

_UNMEASURED = {
    "no round": "not every cell has run yet",
    "few values": "fewer than two of its values have a result",
    "few results": "there are too few results to measure the noise between seeds",
    "seeds alike": "every seed gives the same score, and the records hold no resamples of the "
    "validation rows to measure chance with",
}


def cell_name(cell: Cell) -> str:
    return phrases.settings(cell.params)


def cell_losses(cell: Cell) -> str:
    """Such as "2 diverged"; empty if no trial was lost."""
    states = [trial.state for trial in cell.trials]
    return ", ".join(f"{states.count(s)} {s}" for s in ("diverged", "failed") if s in states)


def axis_span(axis: AxisVerdict) -> str:
    if axis.low is None or axis.high is None:
        return phrases.MISSING
    ends = f"{phrases.gap(axis.low)} to {phrases.gap(axis.high)}"
    return phrases.TOO_WIDE if axis.is_too_wide else ends


def axis_sentence(study: Study, grid: GridVerdict, axis: AxisVerdict) -> str:
    """It names the model if there are several, as another may win."""
    text = _finding(grid, axis, f"choice of {axis.name}{_among(study, grid, axis)}")
    if axis.effect is not None:
        text = " ".join([text, *_reprieves(axis), *_exceptions(grid, axis)])
    if axis.verdict != "inconclusive":
        text += _learning_rate(study, grid, axis)
    if len(study.searched) < 2:
        return text
    return f"For {grid.cells.layout.model}, {text[0].lower()}{text[1:]}"


def _among(study: Study, grid: GridVerdict, axis: AxisVerdict) -> str:
    """A verdict on a spread of a range holds for those values alone."""
    layout = grid.cells.layout
    values = dict(layout.axes)[axis.name]
    searched = study.searched.get(layout.model, {}).get(axis.name)
    if searched is None or searched.count <= len(values):
        return ""
    return f" among {phrases.listed(map(phrases.short, values), len(values))}"


def _learning_rate(study: Study, grid: GridVerdict, axis: AxisVerdict) -> str:
    """At another rate, the values may rank otherwise. Empty if the map varies the rate itself."""
    cells, layout, name = grid.cells, grid.cells.layout, "learning_rate"
    rates = {trial.params.get(name) for cell in cells.at.values() for trial in cell.counted}
    if len(rates) != 1 or None in rates:
        return ""
    holds = f" This holds at {name} {phrases.short(rates.pop())}"
    if name not in study.searched.get(layout.model, {}):
        return f"{holds}, the only rate that the study tries."
    retried = [
        phrases.short(each.changes[name])
        for each in layout.retrials
        if (each.axis, layout.params(each.position).get(axis.name)) == (axis.name, axis.worst)
        and name in each.changes
        and each.configuration in cells.retried
    ]
    if not retried or axis.verdict != "differs" or axis.worst not in axis.beaten:
        return f"{holds}."
    loser = f"{axis.name} {phrases.short(axis.worst)}"
    return f"{holds}, and {loser} did not catch up at {phrases.listed(retried)}."


def _finding(grid: GridVerdict, axis: AxisVerdict, choice: str) -> str:
    unknown = f"It is not known whether the {choice} matters"
    if axis.evidence is None or axis.effect is None or axis.high is None:
        return f"{unknown}: {_UNMEASURED[str(axis.obstacle)]}."
    metric, margin = phrases.METRICS[grid.objective], f"the margin of {grid.margin:g}"
    size = f"{phrases.gap(axis.effect)} {metric}"
    close = f"values are at most {phrases.gap(axis.high)} {metric} apart"
    best, worst = map(phrases.short, (axis.best, axis.worst))
    lead = (
        f"{axis.name} {best} beats {axis.name} {worst} by {size} "
        f"({phrases.interval_in_words(axis_span(axis))})"
    )
    missing = f"{axis.name} {phrases.listed(map(phrases.short, axis.absent))} gave no result"
    ending = f"; {missing}." if axis.absent else "."
    if axis.verdict == "equivalent":
        average = " on average" * grid.has_exceptions
        return f"The {choice} does not matter{average}: its {close}, within {margin}."
    if axis.verdict == "differs":
        return f"The {choice} matters: {lead}{ending}"
    if axis.obstacle == "absent values":
        return f"The {choice} can't be judged in full: {missing}, though the other {close}."
    if axis.obstacle == "ruined trial":
        return (
            f"The {choice} seems not to matter, as its {close}, but only a second round can show "
            "whether a ruined trial was bad luck or a bad cell."
        )
    if axis.obstacle == "no retrial":
        return f"{unknown}: {lead}, but the loser is yet to be tried at other settings."
    if axis.obstacle in ("cut off", "other settings"):
        found = lead if axis.evidence.verdict == "differs" else f"its {close}"
        return f"{unknown}. As they were trained, {found}{ending}"
    bound = f"the data shows only that they lie within {phrases.gap(axis.high)}"
    if axis.is_too_wide:
        bound = f"that is {phrases.TOO_WIDE}"
    elif axis.low:
        bound = f"that gap is real ({phrases.interval_in_words(axis_span(axis))})"
    return (
        f"{unknown} by {margin}: after {phrases.counted(grid.cells.rounds, 'seed')} per cell its "
        f"values are {size} apart, and {bound}{ending} {_needs(axis.evidence)}"
    )


def _needs(effect: Effect) -> str:
    seeds, times = effect.needs
    wanted = [f"{_rough(times)} times the validation rows"] * (times > 1)
    wanted += [f"{_rough(seeds)} seeds per cell"] * (seeds > effect.rounds)
    if wanted:
        return f"To resolve the margin would take about {' and '.join(wanted)}."
    if rounds := effect.rounds_needed:
        return f"If the values stay that far apart, {rounds} seeds per cell would decide it."
    return "That gap lies so close to the margin that it may stay undecided."


def _rough(number: float) -> str:
    """Rounded up to a whole number, and then to two digits."""
    return f"{float(f'{math.ceil(number):.2g}'):,.0f}"


def _reprieves(axis: AxisVerdict) -> Iterator[str]:
    if cut_off := [phrases.short(each.value) for each in axis.reprieves if not each.changes]:
        yield (
            f"With {axis.name} {phrases.listed(cut_off)}, trials were still improving when "
            "max_epochs cut them off."
        )
    for each in (each for each in axis.reprieves if each.changes):
        yield (
            f"With {phrases.settings(each.changes)}, {axis.name} {phrases.short(each.value)} "
            f"gained {phrases.gap(each.gain)}, and is not shown to trail."
        )


def next_step(found: Findings) -> str | None:
    """What would give the open axes their verdicts."""

    def names(*obstacles: Obstacle) -> str:
        return phrases.listed(axis.name for axis in found.axes if axis.obstacle in obstacles)

    if found.grid_is_worth_running:
        return "set grid.seeds to auto for a controlled grid"
    if cut_off := names("cut off"):
        return f"raise max_epochs in a new study to decide on {cut_off}"
    for axis in (each for each in found.axes if each.obstacle == "other settings"):
        crossed = ", ".join([axis.name, next(iter(axis.reprieves[0].changes))])
        return f"set grid.axes to [{crossed}] to compare each value at its own best setting"
    # A map that ended before its last round did so because more rounds would be in vain.
    capped = [each for each in found.maps if each.cells.rounds >= each.cells.layout.seeds]
    if open_axes := [axis.name for each in capped for axis in each.axes if axis.needs_seeds]:
        layout = capped[0].cells.layout
        key = "grid.max_seeds" if layout.sequential else "grid.seeds"
        return f"raise {key} above {layout.seeds} to decide on {phrases.listed(open_axes)}"
    for axis in (each for each in found.axes if each.obstacle == "seed noise"):
        seeds, times = axis.evidence.needs if axis.evidence else (0, 0)
        if times == 1 and found.maps[0].cells.layout.seeds < seeds <= MANY_SEEDS:
            return f"raise grid.max_seeds to {seeds} to decide on {axis.name}"
    if noisy := names("row noise", "seed noise"):
        more = "use more data" if names("seed noise") else "validate on more rows"
        return f"{more}, or accept a wider margin, to decide on {noisy}"
    return None


def _exceptions(grid: GridVerdict, axis: AxisVerdict) -> Iterator[str]:
    """Sentences on what an average over the other axis would hide."""
    if grid.analysis.interacts:
        crossing = grid.crossing(axis.name)
        extremes = " but ".join(
            f"{phrases.signed(lead)} at {crossing.other_axis} {phrases.short(value)}"
            for value, lead in crossing.leads
        )
        yield (
            f"Its effect depends on {crossing.other_axis}: the lead of {axis.name} "
            f"{phrases.short(crossing.first)} over {phrases.short(crossing.second)} is {extremes}."
        )
    for position, gap in grid.analysis.outlying.items():
        yield (
            f"The cell at {cell_name(grid.cells.at[position])} is {phrases.gap(abs(gap))} "
            f"{'better' if gap > 0 else 'worse'} than its row and column predict."
        )
    lost = [
        "a trial that "
        + (f"scored {phrases.gap(shortfall)} worse than expected" if shortfall else "diverged")
        + f" ({cell_name(grid.cells.at[position])})"
        for position, shortfalls in grid.unstable.items()
        for shortfall in shortfalls
    ]
    if lost:
        yield f"This leaves out {phrases.listed(lost)}."


def grid_sentence(study: Study, grid: GridVerdict) -> str:
    """What the verdicts on the axes mean for the grid as a whole."""
    cells, layout = grid.cells, grid.cells.layout
    whose = f" of {layout.model}" if len(study.searched) > 1 else ""
    name = f"{' × '.join(layout.names)} grid{whose}"
    if not cells.controlled and layout.seeds:
        return (
            f"The {name} has no verdict yet, because its first round of seeds has not finished; "
            "until then its cells show search trials."
        )
    if not cells.controlled:
        return (
            f"The {name} is uncontrolled: it is read off search trials, which share one seed "
            "and may differ in other settings, so it can't show that one cell beats another."
        )
    if grid.verdict == "equivalent":
        return (
            f"The cells of the {name} are equivalent: no axis matters by the margin of "
            f"{grid.margin:g} {phrases.METRICS[grid.objective]}, and no cell stands out."
        )
    if grid.verdict == "differs":
        names = phrases.listed(axis.name for axis in grid.sides if axis.verdict == "differs")
        how = f"by the choice of {names}" if names else "though no axis is shown to on average"
        return f"The cells of the {name} differ, {how}."
    reason = "it has only one cell"
    if names := phrases.listed(axis.name for axis in grid.sides if axis.obstacle):
        reason = f"there is no verdict on {names}"
    elif grid.departs:
        reason = "no axis matters on average, but some cells depart from those averages"
    elif missing := len(cells.at) - len(cells.compared):
        reason = f"no axis matters, but {phrases.counted(missing, 'cell')} could not be compared"
    needed = grid.seeds_needed
    forecast = f" If the gaps hold, about {needed} seeds per cell would give one." if needed else ""
    return f"It is not known whether the cells of the {name} differ: {reason}.{forecast}"
