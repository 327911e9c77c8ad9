"""What to run next. Each step follows from a finding."""

from reports.analysis.finalists import Finalist
from reports.analysis.ranking import scored
from reports.findings.comparisons import seeds_may_decide
from reports.findings.overview import Findings
from reports.wording import phrases

MOST_STEPS = 2


def advice(found: Findings) -> str:
    return f"Next, {'; then '.join(_steps(found)[:MOST_STEPS])}."


def _steps(found: Findings) -> list[str]:
    winner = found.winner
    remedies = [doubt.remedy for doubt in found.doubts if doubt.remedy]
    if found.study.trials and not scored(found.study.trials):
        return remedies
    if found.unfinished or winner is None:
        return ["let the study finish, or run its command again if it has stopped"]

    steps = []
    if len(winner.confirmed) < 2:
        steps.append("run the study with confirm.seeds at 3 or more, to measure seed noise")
    # Only the first steps are shown, and remedies must not crowd out the grid's open question.
    steps += [*remedies[:1], *_steps_for_grid(found, winner), *remedies[1:]]
    steps += _steps_for_rivals(found)
    return steps or ["put the saved model to use"]


def _steps_for_grid(found: Findings, winner: Finalist) -> list[str]:
    grid, cells = found.grid, found.cells
    if grid is None or cells is None or found.grid_is_beside_the_point:
        return []
    if grid.verdict == "uncontrolled":
        shown = found.importances.get(cells.layout.model)
        is_idle = shown and not any(shown.matters(name) for name, _ in cells.layout.axes)
        return [] if is_idle else ["set grid.seeds to auto for a controlled grid"]
    if undecided := [axis.name for axis in found.axes if axis.needs_seeds]:
        names = phrases.listed(undecided)
        if cells.layout.sequential:
            return [f"raise grid.max_seeds above {cells.rounds} to decide on {names}"]
        # Independent seeds decide an axis far sooner, but one grid can't mix them with shared ones.
        return [
            f"raise grid.seeds above {cells.rounds} to decide on {names}, or set it to auto in a "
            "new run folder"
        ]

    choice = {axis.name: axis.cheapest for axis in found.axes}
    reason = "the cheapest choice that is as good as the best"
    # Where the averages hide something, the best value of each axis may not make a good cell.
    if any(axis.has_exceptions or axis.verdict == "inconclusive" for axis in found.axes):
        if grid.verdict == "inconclusive" or grid.recommended is None:
            return []
        choice = cells.at[grid.recommended].params
        reason = "the cheapest cell that can't be told from the best"
    if winner.model != cells.layout.model or choice.items() <= winner.params.items():
        return []
    return [f"try {phrases.settings(choice)}, {reason}"]


def _steps_for_rivals(found: Findings) -> list[str]:
    study = found.study
    # A finalist that diverged stays undecided whatever its seeds, and has a warning of its own.
    undecided = [
        pair
        for pair in found.against_reference
        if pair.outcome == "inconclusive" and not (pair.first.diverged or pair.second.diverged)
    ]
    hopeful = [
        p for p in undecided if seeds_may_decide(p.differences[study.objective], study.margin)
    ]
    if hopeful:
        # Not confirm.max_seeds: the study stops adding seeds once validation has its answer.
        most = max(pair.differences[study.objective].seeds for pair in hopeful)
        first, others = hopeful[0].first.name, phrases.listed(pair.second.name for pair in hopeful)
        return [f"set confirm.seeds to a number above {most}, which may tell {first} from {others}"]
    if undecided:
        first, others = undecided[0].first.name, phrases.listed(p.second.name for p in undecided)
        return [
            f"test on more rows to tell {first} from {others}, as the doubt comes from the test "
            "split and not from the seeds, or else choose by cost"
        ]
    if len(found.finalists) == 1 and any(study.searched.values()):
        return ["set confirm.top to 3 to test the winner against its runners-up"]
    return []
