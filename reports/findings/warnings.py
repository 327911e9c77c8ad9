"""Reasons to doubt the results, or to think that a better winner is within reach."""

from collections.abc import Iterator
from dataclasses import dataclass

from reports.analysis.axes import AxisVerdict
from reports.analysis.cells import Cells
from reports.analysis.finalists import Finalist
from reports.analysis.ranking import scored, validation
from reports.findings.edges import promising_ends
from reports.findings.saved import Saved
from reports.findings.search import Importance, PruningAudit
from reports.inputs import Study
from reports.wording import phrases

MANY = 0.1  # of a model's trials
ERRATIC = 10  # margins, as a standard deviation between seeds


@dataclass(frozen=True)
class Doubt:
    sentence: str
    remedy: str | None = None  # completes "Next, ..."


def doubts(
    study: Study,
    finalists: list[Finalist],
    saved: Saved | None,
    importances: dict[str, Importance],
    audits: list[PruningAudit],
    cells: Cells | None,
    axes: list[AxisVerdict],
) -> list[Doubt]:
    """The warnings, most important first."""
    winner = next((finalist for finalist in finalists if finalist.is_winner), None)
    return [
        *_lost_confirmations(finalists),
        *(_wrong_rate(saved) if saved else ()),
        *_erratic(study, finalists),
        *(_still_improving(winner) if winner else ()),
        *_eager_pruning(audits),
        *(_edges(study, winner, importances.get(winner.model), axes) if winner else ()),
        *_lost_trials(study),
        *_test_reuse(study, finalists),
        *(_left_out_of_grid(cells) if cells and cells.controlled else ()),
    ]


def _lost_confirmations(finalists: list[Finalist]) -> Iterator[Doubt]:
    for finalist in (f for f in finalists if f.lost and f.confirmed):
        lost = (
            f"{len(finalist.lost)} of its {len(finalist.lost + finalist.confirmed)} confirm seeds"
        )
        if finalist.diverged:
            yield Doubt(
                f"{finalist.name} diverged or failed on {lost}: its figures come from the others "
                "and overrate it, and its comparisons count as inconclusive.",
                "lower the winner's learning rate, as it diverges" if finalist.is_winner else None,
            )
        else:
            yield Doubt(f"{finalist.name} failed on {lost}; its figures are from the others.")


def _wrong_rate(saved: Saved) -> Iterator[Doubt]:
    """Its remedy is in the sentence, so that it takes no next step from the study's question."""
    rate = saved.rate
    if rate is None or not rate.is_off:
        return
    remedy = "Set calibrate: true before you use its scores as probabilities."
    if rate.is_calibrated:
        remedy = (
            "It was calibrated on validation, so the rate probably drifts between the splits. "
            "Check it on recent rows before you use its scores as probabilities."
        )
    yield Doubt(
        f"The saved model's predicted rate is {phrases.percent(abs(rate.ratio - 1))} too "
        f"{'high' if rate.ratio > 1 else 'low'} on test, where chance explains about "
        f"{phrases.percent(rate.chance)}. {remedy}"
    )


def _erratic(study: Study, finalists: list[Finalist]) -> Iterator[Doubt]:
    metric = study.objective
    for finalist in finalists:
        if (finalist.validation(metric).sd or 0) > ERRATIC * study.margin and finalist.confirmed:
            figures = [validation(trial, metric) for trial in finalist.confirmed]
            yield Doubt(
                f"{finalist.name} is erratic: its validation {phrases.METRICS[metric]} runs from "
                f"{phrases.score(min(figures))} to {phrases.score(max(figures))} between seeds, so "
                "its mean says little."
            )


def _still_improving(winner: Finalist) -> Iterator[Doubt]:
    runs = [run for run in winner.confirmed or winner.chosen_on if run.state == "complete"]
    rising = [run for run in runs if run.best and run.best.epoch == run.epochs]
    if rising and 2 * len(rising) >= len(runs):
        share = f" in {len(rising)} of {len(runs)} runs" if len(runs) > 1 else ""
        step = rising[0].unit
        yield Doubt(
            f"The winner was still improving at its last {step} ({rising[0].epochs:g}){share}, so "
            "longer training may do better.",
            "raise max_epochs in a new run folder, as the winner was still improving at its end",
        )


def _eager_pruning(audits: list[PruningAudit]) -> Iterator[Doubt]:
    eager = [audit for audit in audits if audit.too_eager]
    if eager:
        models = phrases.listed(audit.model for audit in eager)
        example = f"for {eager[0].model}, " if eager[1:] else ""
        yield Doubt(
            f"Pruning looks too eager for {models}: {example}{eager[0].too_eager}.",
            "search again in a new run folder with a longer search.asha.grace_epochs, as slow "
            "starters may have been pruned",
        )


def _edges(
    study: Study, winner: Finalist, shown: Importance | None, axes: list[AxisVerdict]
) -> Iterator[Doubt]:
    if ends := promising_ends(study, winner, shown, axes):
        places = [
            f"{name} {phrases.short(winner.params[name])} ({end} end)" for name, end in ends.items()
        ]
        yield Doubt(
            f"The winner sits on the edge of the search in {phrases.listed(places, len(places))}, "
            "and the scores improve towards it, so a better value may lie beyond.",
            f"widen the search in {phrases.listed(ends)}, where the scores improve up to the edge",
        )


def _lost_trials(study: Study) -> Iterator[Doubt]:
    for model in dict.fromkeys(trial.model for trial in study.trials):
        trials = [trial for trial in study.trials if trial.model == model]
        states = [trial.state for trial in trials]
        diverged, failed, of = states.count("diverged"), states.count("failed"), len(trials)
        share = f"of {phrases.counted(of, 'trial')} of {model}"
        absent = "" if scored(trials) else ", and it has no result"
        if failed:
            remedy = f"fix the error that stopped {model}" if failed >= MANY * of else None
            yield Doubt(f"{failed} {share} failed{absent}.", remedy)
        if diverged >= max(2, MANY * of) or diverged == of:
            yield Doubt(
                f"{diverged} {share} diverged{'' if failed else absent}.",
                f"lower the learning rate of {model}, as many of its trials diverged",
            )


def _test_reuse(study: Study, finalists: list[Finalist]) -> Iterator[Doubt]:
    looked_at = study.configurations_scored_on_test
    earlier = looked_at - sum(bool(finalist.confirmed) for finalist in finalists)
    if earlier:
        yield Doubt(
            f"The test split has scored {phrases.counted(looked_at, 'configuration')}, {earlier} "
            "of them no longer among the finalists; extending a study until its test figures "
            "look good makes them optimistic."
        )


def _left_out_of_grid(cells: Cells) -> Iterator[Doubt]:
    lost = [f"{c.name} ({c.losses})" for c in cells.at.values() if c.losses and not c.counted]
    if lost:
        yield Doubt(
            "These cells lost trials, and are not compared with the others because their remaining "
            "seeds would overrate them: "
            f"{'; '.join(lost[:5])}" + (f"; and {len(lost) - 5} more." if lost[5:] else ".")
        )
    if cells.ruined:
        names = "; ".join(cells.at[position].name for position in sorted(cells.ruined))
        yield Doubt(
            "These cells are not compared with the others, because one of their trials scored far "
            f"below the rest: {names}."
        )
    if cells.failed_rounds:
        yield Doubt(
            f"The comparison of cells leaves {phrases.counted(cells.failed_rounds, 'round')} of "
            "seeds out of every cell, because a trial failed there."
        )
    if cells.unfinished_trials:
        yield Doubt(
            f"The grid leaves out {phrases.counted(cells.unfinished_trials, 'trial')} of a round "
            "of seeds that not every cell has finished."
        )
    if cells.seeds == 2 and not cells.independent:
        yield Doubt(
            "With two seeds, the comparison of single cells has to assume that they share no noise."
        )
