"""The report's sentences: the answer that opens it, and those that open its sections."""

from reports import wording
from reports.findings.comparisons import Outcome
from reports.findings.finalists import Finalist
from reports.findings.overview import Findings
from reports.findings.search import FEWEST_TO_WARN
from reports.inputs import Study
from reports.ranking import direction, scored


def answer(found: Findings) -> list[str]:
    """The verdict on each axis of the grid, and then the rest of the answer."""
    return [axis.sentence for axis in found.axes] + outcome(found)


def outcome(found: Findings) -> list[str]:
    """What won, how it compares, and what to run next."""
    winner, grid = found.winner, found.grid
    advice = f"Next, {'; then '.join(_steps(found)[:2])}."
    if winner is None:
        return [_no_winner(found), "There are no test figures, and no difference to judge.", advice]
    # Beside the axes, the comparison of single cells is news only if it finds what they don't.
    axes_differ = any(axis.verdict == "differs" for axis in found.axes)
    is_news = grid and (not found.axes or (grid.verdict == "differs" and not axes_differ))
    cells = [grid.sentence] if grid and is_news else []
    return [_result(found, winner), against_rivals(found), *cells, advice]


def _no_winner(found: Findings) -> str:
    trials = found.study.trials
    if not trials:
        return "No trial has finished yet."
    if scored(trials):
        return f"No winner has been chosen yet, after {wording.counted(len(trials), 'trial')}."
    return "Nothing won: every trial so far failed or diverged."


def _result(found: Findings, winner: Finalist) -> str:
    objective = found.study.objective
    metric = wording.METRICS[objective]
    name = winner.name + (f" ({wording.settings(winner.varied)})" if winner.varied else "")
    if not winner.confirmed:
        figure = winner.validation(objective).mean
        so_far = "" if figure is None else f" with a validation {metric} of {figure:.4f}"
        return f"{name} leads{so_far}, but has not been scored on test."
    tried = _candidates(found.study)
    won = f"won on validation {metric} among {tried:,} configurations, and " if tried > 1 else ""
    seeds = len(winner.confirmed)
    return (
        f"{name} {won}has a test AUC of {wording.mean_and_sd(winner.test('auc'))} "
        f"and a Logloss of {wording.mean_and_sd(winner.test('logloss'))} "
        + (f"(mean ± sd over {seeds} seeds)." if seeds > 1 else "on one seed.")
    )


def _candidates(study: Study) -> int:
    """How many configurations competed. Grid cells count only if their model had no search."""
    searched = {trial.model for trial in study.trials if trial.stage == "search"}
    rivals = (t for t in study.trials if t.stage != "grid" or t.model not in searched)
    return len({trial.configuration for trial in rivals})


def against_rivals(found: Findings) -> str:
    study, first, rivals = found.study, found.reference, found.against_reference
    if first is None or not (rivals or first.is_winner):
        return "Until it is retrained on fresh seeds, its lead may be luck."
    if len(first.confirmed) == 1:
        return "One seed can't measure seed noise, so any difference from this result may be luck."
    if _candidates(found.study) == 1 and not rivals:
        return "It is the only configuration in the study, so there is no lead to judge."
    if not rivals:
        return (
            "No other configuration was confirmed, so nothing shows that the winner truly "
            "beats the runner-up."
        )
    phrases: dict[Outcome, str] = {
        "better": "is really better than {}",
        "worse": "is really worse than {}",
        "equivalent": f"is within {found.study.margin:g} of {{}}",
        "inconclusive": "can't be told from {}",
    }
    parts = []
    for kind, phrase in phrases.items():
        names = [rival.second.name for rival in rivals if rival.outcome == kind]
        if names:
            parts.append(phrase.format(wording.listed(names)))
    size = ""
    if len(rivals) == 1:
        gap, metric = rivals[0].differences[study.objective], wording.METRICS[study.objective]
        interval = wording.interval_in_words(wording.span(gap))
        size = f" ({wording.signed(gap.estimate)} {metric}, {interval})"
    who = "the winner" if first.is_winner else f"the reference, {first.name},"
    return f"Allowing for seed and test-set noise, {who} {', and '.join(parts)}{size}."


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
    if grid is None or cells is None:
        return []
    if grid.verdict == "uncontrolled":
        return ["set grid.seeds to auto for a controlled grid"]
    if undecided := [axis.name for axis in found.axes if axis.needs_seeds]:
        names = wording.listed(undecided)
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
    return [f"try {wording.settings(choice)}, {reason}"]


def _steps_for_rivals(found: Findings) -> list[str]:
    undecided = [rival for rival in found.against_reference if rival.outcome == "inconclusive"]
    gaps = [rival.differences[found.study.objective] for rival in undecided]
    if any(
        gap.test_half_width < max(abs(gap.estimate), found.study.margin - abs(gap.estimate))
        for gap in gaps
    ):
        # Not confirm.max_seeds: the study stops adding seeds once validation has its answer.
        most = max(len(finalist.confirmed) for finalist in found.confirmed)
        first, others = undecided[0].first.name, wording.listed(r.second.name for r in undecided)
        return [f"set confirm.seeds to a number above {most}, which may tell {first} from {others}"]
    if gaps:
        return [
            "choose among the undecided finalists by cost, as this test set is too small for more "
            "seeds to separate them"
        ]
    if len(found.finalists) == 1 and any(found.study.searched.values()):
        return ["set confirm.top to 3 to test the winner against its runners-up"]
    return []


def recommendation(found: Findings) -> str | None:
    grid, cells = found.grid, found.cells
    if not (cells and grid and grid.best and grid.recommended):
        return None
    best, cheapest = cells.at[grid.best].name, cells.at[grid.recommended].name
    if len(grid.tied) == 1:
        return f"The cell at {best} is shown to beat every other."
    others = wording.counted(len(grid.tied) - 1, "other cell")
    choice = "it is also the cheapest good choice among them"
    if grid.best != grid.recommended:
        choice = f"the cheapest that comes close to it is {cheapest}"
    return f"The best cell ({best}) can't be told from {others}, and {choice}."


def winners_curse(found: Findings) -> str | None:
    """Compares the score that selected the leading finalist with its score on fresh seeds."""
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


def pruning_summary(found: Findings) -> list[str]:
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
