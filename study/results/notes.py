"""Sentences on a study's plan, for the console and the report."""

from collections.abc import Iterator

from reports.wording.phrases import counted, listed, settings, short
from study.spec.sections import Grid
from study.spec.space import Choice, ModelSpace, size
from study.stages.grid import GridStage
from study.stages.plan import Plan
from study.stages.search import SearchStage


def notes(plan: Plan) -> list[str]:
    """Where the study does not do what its file seems to ask."""
    spec = plan.spec
    found = [note for space in spec.spaces.values() for note in _search_notes(plan, space)]
    if spec.settings.search.asha is None and any(map(spec.is_searched, spec.spaces.values())):
        found.append("ASHA is off, since search.asha is null or empty.")
    found += _grid_notes(plan)
    for label, space in spec.spaces.items():
        if plan.ledger.given_up(space):
            error = next(each.error for each in plan.ledger.records if each.model == label)
            found.append(
                f"{label} was given up, since its first trials all failed or diverged: {error}"
            )
    return found


def decisions(plan: Plan) -> list[str]:
    """What the stages have decided from their results."""
    spec, search = plan.spec, plan[SearchStage]
    ended_early = [
        f"The search of {label} ended after {search.done(space)} of at most "
        f"{spec.trials_for(space)} trials, because the scores have levelled off, and "
        f"more trials are unlikely to gain the margin of {spec.settings.margin:g}."
        for label, space in spec.spaces.items()
        if search.has_ended_early(space)
        and not search.left(space)
        and search.done(space) < spec.trials_for(space)
    ]
    return [*ended_early, *_grid_decisions(plan)]


def _search_notes(plan: Plan, space: ModelSpace) -> Iterator[str]:
    spec, search, label = plan.spec, plan.spec.settings.search, space.label
    trials = spec.trials_for(space) if space.searched else 0
    if 0 < trials < search.trials:
        yield (
            f"The space of {label} runs out after {trials} configurations, so its search ends "
            f"there and not at {search.trials} trials."
        )
    if trials and search.asha and not spec.is_pruned(space):
        yield (
            f"ASHA is off for {label}: its grace period of "
            f"{counted(float(search.asha.grace_epochs), 'epoch')} is not below max_epochs."
        )
    given = (pair for start in spec.starts(space) for pair in start.items())
    if fixed := {name for name, value in given if value not in space.dimensions[name]}:
        yield (
            f"{label} does not search {listed(sorted(fixed))}, so it keeps the fixed value and "
            "ignores the one in search.start."
        )
    if space.searched and len(spec.searched_starts(space)) > trials:
        yield (
            f"search.start has more entries for {label} than its search has trials, so some may "
            "not be tried."
        )
    skipped, stage = len(plan.ledger.skipped(space)), plan[SearchStage]
    has_run_out = skipped and not stage.left(space) and not stage.has_ended_early(space)
    if has_run_out and stage.done(space) < trials:
        yield (
            f"The search of {label} ends after {counted(stage.done(space), 'trial')}, since "
            f"{skipped} of its proposals were too slow for serving.latency_ms."
        )
    if untried := _untried_choices(plan, space):
        yield (
            f"The search of {label} ended early, and never tried {untried}. To try such a value, "
            "name it in search.start, or turn off search.stop_early."
        )
    if space.searched and not trials and space is not spec.grid_space:
        yield f"With no search trials, {label} takes the first value of each list and range."


def _untried_choices(plan: Plan, space: ModelSpace) -> str:
    """Names listed values that no trial has had, such as those added after the search ended."""
    search = plan[SearchStage]
    if not search.has_ended_early(space) or search.left(space):
        return ""
    lists = {name: each for name, each in space.searched.items() if isinstance(each, Choice)}
    choices = [{name: value} for name, each in lists.items() for value in each.values]
    untried = list(plan.ledger.untried(space, choices))
    more = f" and {len(untried) - 3} more" if len(untried) > 3 else ""
    return ", ".join(map(settings, untried[:3])) + more


def _grid_notes(plan: Plan) -> Iterator[str]:
    spec, grid, space = plan.spec, plan.spec.settings.grid, plan.spec.grid_space
    named = [grid.rows, grid.columns] if grid.axes == "auto" else grid.axes
    if space is None:
        # A run folder has the default axes written out, and no one asked for those.
        usual = Grid(), Grid(axes=[Grid().rows, Grid().columns])
        if grid.seeds and named and grid not in usual:
            yield f"There is no grid: no model has {listed(named)}, and searches one of them."
        return
    if grid.axes != "auto" and (fixed := [name for name in named if name not in space.searched]):
        yield f"There is no verdict on {listed(fixed)}, which {space.label} does not search."
    for axis in spec.axes(space):
        if grid.seeds and len(values := spec.axis_values(space, axis)) < size(space.searched[axis]):
            yield (
                f"To stay affordable, the grid takes {axis} at "
                f"{listed(map(short, values), len(values))}, a spread of its range. For other "
                "values, list them or raise grid.max_values."
            )


def _grid_decisions(plan: Plan) -> Iterator[str]:
    grid, space = plan[GridStage], plan.spec.grid_space
    if not space or not grid.done(space):
        return
    is_searched, leaders = grid.is_searched(space), grid.previous.leaders(space)
    for layout in (each for each in grid.layouts(space) if each.held):
        why = "the cheapest trial within the margin of the best"
        if layout.held.items() <= leaders[0].params.items():
            why = "the search's winner" if is_searched else "the first of each list and range"
        name = " × ".join(layout.names)
        yield f"The {name} grid is held at {settings(layout.held)}, as in {why}."
    for each in grid.leaders(space)[len(leaders) :] if is_searched else []:
        moves = {k: value for k, value in each.params.items() if value != leaders[0].params[k]}
        yield (
            f"The grid did better with {settings(moves)} than the search's winner, so that is a "
            "finalist too."
        )
