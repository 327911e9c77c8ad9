"""The warnings of a report, each with the step that would remove it."""

from collections.abc import Iterator
from dataclasses import dataclass

from reports.analysis import doubts
from reports.analysis.culprits import culprit
from reports.analysis.findings import Findings
from reports.analysis.grid.verdicts import GridVerdict
from reports.analysis.ranking import validation
from reports.analysis.search import PruningAudit
from reports.wording import phrases
from reports.wording.grid import cell_losses, cell_name

MOST_CELLS = 5


@dataclass(frozen=True)
class Caution:
    sentence: str
    remedy: str | None = None  # completes "Next, ..."


def warnings(found: Findings) -> list[str]:
    return [caution.sentence for caution in cautions(found)]


def cautions(found: Findings) -> list[Caution]:
    """The most important first."""
    kinds = (
        _lost_seeds,
        _wrong_rate,
        _erratic,
        _still_improving,
        _eager_pruning,
        _edges,
        _lost_trials,
        _test_reuse,
        _grid,
    )
    return [caution for kind in kinds for caution in kind(found)]


def _lost_seeds(found: Findings) -> Iterator[Caution]:
    for finalist in (each for each in found.confirmed if each.lost):
        seeds = len(finalist.lost + finalist.confirmed)
        lost = f"{len(finalist.lost)} of its {seeds} confirm seeds"
        if finalist.diverged:
            yield Caution(
                f"{finalist.name} diverged or failed on {lost}: its figures come from the others "
                "and overrate it, and its comparisons count as inconclusive.",
                "lower the winner's learning rate, as it diverges" if finalist.is_winner else None,
            )
        else:
            yield Caution(f"{finalist.name} failed on {lost}; its figures are from the others.")


def _wrong_rate(found: Findings) -> Iterator[Caution]:
    """Its remedy is in the sentence, so that it takes no next step from the study's question."""
    rate = found.saved.rate if found.saved else None
    if rate is None or not rate.is_off:
        return
    remedy = "Set calibrate: true before you use its scores as probabilities."
    if rate.is_calibrated:
        remedy = (
            "It was calibrated on validation, so the rate probably drifts between the splits. "
            "Check it on recent rows before you use its scores as probabilities."
        )
    yield Caution(
        f"The saved model's predicted rate is {phrases.percent(abs(rate.ratio - 1))} too "
        f"{'high' if rate.ratio > 1 else 'low'} on test, where chance explains about "
        f"{phrases.percent(rate.chance)}. {remedy}"
    )


def _erratic(found: Findings) -> Iterator[Caution]:
    metric = found.study.objective
    for finalist in (each for each in found.finalists if doubts.is_erratic(found.study, each)):
        figures = [validation(trial, metric) for trial in finalist.confirmed]
        yield Caution(
            f"{finalist.name} is erratic: its validation {phrases.METRICS[metric]} runs from "
            f"{phrases.score(min(figures))} to {phrases.score(max(figures))} between seeds, so "
            "its mean says little."
        )


def _still_improving(found: Findings) -> Iterator[Caution]:
    if found.winner and (improving := doubts.still_improving(found.winner)):
        rising, runs = improving
        share = f" in {len(rising)} of {runs} runs" if runs > 1 else ""
        yield Caution(
            f"The winner was still improving at its last {rising[0].unit} ({rising[0].epochs:g})"
            f"{share}, so longer training may do better.",
            "train for longer",
        )


def eagerness(audit: PruningAudit) -> str | None:
    """The evidence that pruning was too eager."""
    if audit.too_eager is None:
        return None
    rung = audit.rungs[0]
    when = f"{audit.unit} {phrases.epochs(rung.epochs)}"
    if audit.too_eager == "best trial was behind":
        return (
            f"its best trial was only in place {rung.best_trial_place} of {rung.reached} at "
            f"{when}, low enough to be pruned"
        )
    return (
        f"the ranking at {when} hardly predicts the final one (correlation "
        f"{rung.fairest.correlation:.2f} over {rung.fairest.trials} trials)"
    )


def _eager_pruning(found: Findings) -> Iterator[Caution]:
    if eager := [audit for audit in found.audits if audit.too_eager]:
        models = phrases.listed(audit.model for audit in eager)
        example = f"for {eager[0].model}, " if eager[1:] else ""
        yield Caution(
            f"Pruning looks too eager for {models}: {example}{eagerness(eager[0])}.",
            "search again in a new run folder with a longer search.asha.grace_epochs, as slow "
            "starters may have been pruned",
        )


def _edges(found: Findings) -> Iterator[Caution]:
    if (winner := found.winner) and (ends := found.promising_ends):
        places = [
            f"{name} {phrases.short(winner.params[name])} ({end} end)" for name, end in ends.items()
        ]
        yield Caution(
            f"The winner sits on the edge of the search in {phrases.listed(places, len(places))}, "
            "and the scores improve towards it, so a better value may lie beyond.",
            f"widen the search in {phrases.listed(ends)}",
        )


def _lost_trials(found: Findings) -> Iterator[Caution]:
    for lost in doubts.losses(found.study):
        share = f"of {phrases.counted(lost.trials, 'trial')} of {lost.model}"
        absent = "" if lost.has_result else ", and it has no result"
        if blamed := culprit(found.study, lost.model):
            value = f"{blamed.name} {phrases.short(blamed.value)}"
            value += {"at": "", "from": " or more", "up to": " or less"}[blamed.side]
            counts = {"failed": lost.failed, "diverged": lost.diverged}
            how = " or ".join(state for state, count in counts.items() if count)
            yield Caution(
                f"{lost.failed + lost.diverged} {share} {how}. The search points to {value}, "
                f"which lost {blamed.lost} of its {blamed.trials} trials.",
                f"keep {lost.model} away from {value}",
            )
            continue
        if lost.failed:
            remedy = f"fix the error that stopped {lost.model}" if lost.many_failed else None
            yield Caution(f"{lost.failed} {share} failed{absent}.", remedy)
        if lost.many_diverged:
            # A learning rate that was searched, and is to blame, would have been the culprit.
            is_cleared = lost.has_result and "learning_rate" in found.study.searched[lost.model]
            yield Caution(
                f"{lost.diverged} {share} diverged{'' if lost.failed else absent}.",
                None if is_cleared else f"try a lower learning rate for {lost.model}",
            )


def _test_reuse(found: Findings) -> Iterator[Caution]:
    looked_at = found.study.configurations_scored_on_test
    if earlier := looked_at - len(found.confirmed):
        yield Caution(
            f"The test split has scored {phrases.counted(looked_at, 'configuration')}, {earlier} "
            "of them no longer among the finalists; extending a study until its test figures "
            "look good makes them optimistic."
        )


def _grid(found: Findings) -> Iterator[Caution]:
    for each in found.maps:
        if each.cells.controlled:
            yield from _map(each)


def _map(grid: GridVerdict) -> Iterator[Caution]:
    cells = grid.cells
    left_out = (cell for cell in cells.at.values() if not cell.counted and cell_losses(cell))
    if lost := [f"{cell_name(cell)} ({cell_losses(cell)})" for cell in left_out]:
        more = f"; and {len(lost) - MOST_CELLS} more" if lost[MOST_CELLS:] else ""
        yield Caution(
            "These cells lost trials, and are not compared with the others because their remaining "
            f"seeds would overrate them: {'; '.join(lost[:MOST_CELLS])}{more}."
        )
    if cells.ruined:
        names = "; ".join(cell_name(cells.at[position]) for position in sorted(cells.ruined))
        yield Caution(
            "These cells are not compared with the others, because one of their trials scored far "
            f"below the rest: {names}."
        )
    if cells.trials_left_out:
        yield Caution(
            f"The grid leaves out {phrases.counted(cells.trials_left_out, 'trial')} of a round "
            "of seeds that not every cell has finished."
        )
    if not grid.covers_rows and any(axis.evidence for axis in grid.axes):
        yield Caution(
            "The grid is judged on seeds alone, as its records hold no resamples of the validation "
            "rows."
        )
