"""The design of the grid: which configurations make up each of its maps.

A map crosses two axes and holds all other parameters, so each of its trials serves two verdicts.
"""

from typing import Any, NamedTuple

from reports.inputs import GridLayout, Retrial
from reports.records import TrialRecord
from study.spec.space import Choice, Dimension, ModelSpace, Params
from study.spec.study import MapAxes
from study.stages.costs import epoch_cost
from study.stages.ledger import Candidate, Ledger

WORTHWHILE_SAVING = 0.9  # estimates of cost are rough, so a cheaper trial must be clearly cheaper
RATE_STEP = 3  # a retrial divides or multiplies the learning rate by this


class Map(NamedTuple):
    layout: GridLayout
    candidates: dict[str, Candidate]  # of its cells and its retrials, by configuration

    @property
    def cells(self) -> list[Candidate]:
        return [self.candidates[each] for row in self.layout.configurations for each in row]

    def nearest_cell(self, params: Params) -> Candidate:
        row, column = _nearest_position(self.layout, params)
        return self.candidates[self.layout.configurations[row][column]]


def empty_layout(ledger: Ledger, space: ModelSpace, axes: MapAxes) -> GridLayout:
    grid = ledger.spec.settings.grid
    rows, columns = (ledger.spec.axis_values(space, name) for name in (axes.rows, axes.columns))
    return GridLayout(
        *(space.label, axes.rows, axes.columns, rows, columns, grid.most_seeds),
        sequential=grid.seeds == "auto",
        judged_elsewhere=axes.judged_elsewhere,
    )


def design(ledger: Ledger, space: ModelSpace, winner: Candidate) -> list[Map]:
    """The maps around the search's winner. A cell that two maps have is trained once for both."""
    maps = [_map(ledger, space, axes, winner) for axes in ledger.spec.maps(space)]
    for own in maps:
        others = {cell.configuration for each in maps if each is not own for cell in each.cells}
        own.layout.shared.update(others & {cell.configuration for cell in own.cells})
    return maps


def _map(ledger: Ledger, space: ModelSpace, axes: MapAxes, winner: Candidate) -> Map:
    layout, candidates = empty_layout(ledger, space, axes), {}
    held = _held(ledger, space, layout, winner)

    def configuration(position: tuple[int, int], changes: Params) -> str:
        candidate = ledger.candidate(space, held | layout.params(position) | changes)
        candidates[candidate.configuration] = candidate
        return candidate.configuration

    for i in range(len(layout.row_values)):
        layout.configurations.append(
            [configuration((i, j), {}) for j in range(len(layout.column_values))]
        )
    layout.held.update({name: held[name] for name in space.searched if name not in layout.names})
    row, column = _nearest_position(layout, held)
    for side, (name, values) in enumerate(layout.axes):
        for index, value in enumerate(values if name in layout.judged else []):
            at = (row, index) if side else (index, column)
            for changes in _other_settings(ledger, space, layout, held, {name: value}):
                layout.retrials.append(Retrial(name, at, changes, configuration(at, changes)))
    return Map(layout, candidates)


def _held(ledger: Ledger, space: ModelSpace, layout: GridLayout, winner: Candidate) -> Params:
    """The configuration whose values the parameters outside the map take."""
    settings, searched = ledger.spec.settings, ledger.finished("search", space)
    if settings.grid.at == "winner" or not searched:
        return winner.params
    seconds = epoch_cost(space, searched)
    cell = {axis: winner.params[axis] for axis in layout.names}
    floor = ledger.rank("search", winner.configuration)[2] - settings.margin

    def cost(record: TrialRecord) -> float:
        favour = WORTHWHILE_SAVING if record.configuration == winner.configuration else 1
        return favour * seconds(record.params | cell) * record.epochs

    close = [each for each in searched if each.state == "complete" and each.score >= floor]
    return min(close, key=cost).params if close else winner.params


def _other_settings(
    ledger: Ledger, space: ModelSpace, layout: GridLayout, held: Params, value: Params
) -> list[Params]:
    """What may suit a value better than the held settings, which the search chose for another:
    the settings of the value's own best search trial, and a lower and a higher learning rate."""
    free = [name for name in space.searched if name not in ledger.spec.axes(space)]
    searched = (each for each in ledger.finished("search", space) if each.state == "complete")
    own = [each for each in searched if value.items() <= each.params.items()]
    found = []
    if best := max(own, key=lambda each: each.score, default=None):
        found.append({name: best.params[name] for name in free if best.params[name] != held[name]})
    if "learning_rate" in layout.held:  # also if it is an axis of another map
        rates = _neighbours(space.searched["learning_rate"], held["learning_rate"])
        found += [each for rate in rates if (each := {"learning_rate": rate}) not in found]
    return list(filter(None, found))[: ledger.spec.settings.grid.retrials]


def _neighbours(dimension: Dimension, value: float) -> list[float]:
    if isinstance(dimension, Choice):
        lower = max((each for each in dimension.values if each < value), default=value)
        higher = min((each for each in dimension.values if each > value), default=value)
    else:
        lower, higher = value / RATE_STEP, value * RATE_STEP
        lower, higher = max(lower, dimension.low), min(higher, dimension.high)
    return [each for each in (lower, higher) if each != value]


def _nearest_position(layout: GridLayout, params: Params) -> tuple[int, int]:
    row, column = (_nearest(values, params.get(name, "")) for name, values in layout.axes)
    return row, column


def _nearest(values: list[Any], value: Any) -> int:
    """An axis that is a spread of a range may lack the value itself."""
    if value in values:
        return values.index(value)
    return min(range(len(values)), key=lambda index: abs(values[index] - value))
