"""The sentences that open the report's sections of evidence."""

from reports import wording
from reports.findings.overview import Findings
from reports.findings.pruning import FEWEST_TO_WARN
from reports.ranking import direction


def recommendation(found: Findings) -> str | None:
    grid, cells = found.grid, found.cells
    if not (cells and grid and grid.best and grid.recommended):
        return None
    best, cheapest = cells.at[grid.best].name, cells.at[grid.recommended].name
    if len(grid.tied) == 1:
        return f"The cell at {best} is shown to beat every other."
    others = wording.counted(len(grid.tied) - 1, "other cell")
    choice = "it is also the cheapest of them"
    if grid.best != grid.recommended:
        choice = f"the cheapest of them is {cheapest}"
    return f"The best cell ({best}) can't be told from {others}, and {choice}."


def curse(found: Findings) -> str | None:
    """Of the leading finalist that was chosen from among others."""
    metric = found.study.objective
    leader = next((finalist for finalist in found.confirmed if finalist.chosen_on), None)
    if leader is None:
        return None
    before, after = leader.when_chosen(metric).mean, leader.validation(metric).mean
    if before is None or after is None:
        return None
    lost = direction(metric) * (before - after)
    return (
        f"{leader.name} had a validation {wording.METRICS[metric]} of {before:.4f} when it was "
        f"chosen, and has {after:.4f} on {wording.counted(len(leader.confirmed), 'fresh seed')}: "
        f"{wording.gap(abs(lost))} {'worse' if lost > 0 else 'better'}."
    )


def pruning(found: Findings) -> list[str]:
    audits = found.audits
    pruned = sum(audit.pruned for audit in audits)
    if not pruned:
        return ["No trial was pruned, so pruning lost nothing and saved nothing."]
    saved = sum(audit.epochs_saved for audit in audits)
    share = saved / (saved + sum(audit.epochs_run for audit in audits))
    savings = (
        f"Pruning stopped {wording.counted(pruned, 'trial')} and saved about "
        f"{wording.counted(round(saved), 'epoch')}, {share:.0%} of what the search would have run."
    )
    eager = [f"It looks too eager for {a.model}: {a.too_eager}." for a in audits if a.too_eager]
    if eager:
        return [savings, *eager]
    seen = max((rung.survivors.trials for audit in audits for rung in audit.rungs), default=0)
    if seen < FEWEST_TO_WARN:
        return [savings, "Too few trials ran to their end to tell whether it was too eager."]
    return [savings, "The trials that ran to their end give no sign that it was too eager."]
