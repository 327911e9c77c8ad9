"""What a reader should know about how a study ran, beyond its figures."""

from reports.wording import counted
from study.spec.study import StudySpec
from study.stages.standings import Standings


def notes_on_plan(spec: StudySpec) -> list[str]:
    search, notes = spec.settings.search, []
    for label, space in spec.spaces.items():
        trials = spec.trials_for(space)
        if 0 < trials < search.trials:
            notes.append(
                f"The space of {label} runs out after {trials} configurations, so its search ends "
                f"there and not at {search.trials} trials."
            )
        if trials and search.asha and not spec.rungs(space):
            notes.append(
                f"ASHA is off for {label}: its grace period of "
                f"{counted(search.asha.grace_epochs, 'epoch')} is not below max_epochs."
            )
        if space.searched and not trials and space is not spec.grid_space:
            notes.append(
                f"With no search trials, {label} takes the first value of each list and range."
            )
    if search.asha is None and any(map(spec.trials_for, spec.spaces.values())):
        notes.append("ASHA is off, since `search.asha` is null or empty.")
    if spec.settings.grid.seeds and spec.grid_space is None:
        grid = spec.settings.grid
        notes.append(
            f"There is no grid: no model has both {grid.rows} and {grid.columns} with a choice of "
            "values for either."
        )
    return notes


def notes_on_run(standings: Standings, damaged: list[str]) -> list[str]:
    notes = notes_on_plan(standings.spec)
    for label, space in standings.spec.spaces.items():
        if standings.given_up(space):
            error = next(each.error for each in standings.records if each.model == label)
            notes.append(
                f"{label} was given up, since its first trials all failed or diverged: {error}"
            )
    if damaged:
        notes.append(f"Damaged records count for nothing: {', '.join(damaged)}.")
    return notes
