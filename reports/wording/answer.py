"""The report's sentences: the answer that opens it, and those that open its sections."""

from reports.analysis.comparisons import Blended, Outcome, earlier_winner
from reports.analysis.finalists import Finalist, unconfirmed_runner_up
from reports.analysis.findings import Findings
from reports.analysis.grid.verdicts import AxisVerdict, GridVerdict
from reports.analysis.intervals import over_seeds
from reports.analysis.paired import Estimate
from reports.analysis.ranking import scored
from reports.analysis.search import FEWEST_TO_WARN
from reports.records import Objective, direction
from reports.wording import phrases
from reports.wording.advice import advice
from reports.wording.grid import axis_sentence, grid_sentence
from reports.wording.warnings import eagerness

ONE_SEED = "One seed can't measure seed noise, so any difference from this result may be luck."


def answer(found: Findings) -> list[str]:
    """The verdict on each axis of the grid, and then the rest of the answer."""
    axes = [axis_sentence(found.study, grid, a) for grid in found.maps for a in grid.axes]
    return axes + outcome(found)


def outcome(found: Findings) -> list[str]:
    return [recommendation(found), *reasons(found), advice(found)]


def recommendation(found: Findings) -> str:
    """What to use and what to expect of it. The page shows the same as a card."""
    study, model = found.study, found.recommended
    if model is None:
        return _no_winner(found)
    name = f"the blend ({blend_members(model)})" if isinstance(model, Blended) else _in_full(model)
    if not (seeds := model.test(study.objective).n):
        figure = model.validation(study.objective).mean
        metric = phrases.METRICS[study.objective]
        so_far = "" if figure is None else f" with a validation {metric} of {phrases.score(figure)}"
        return f"{name} leads{so_far}, but has not been scored on test."
    figures = phrases.listed(
        f"a test {phrases.METRICS[each]} of {phrases.mean_and_sd(model.test(each))}"
        for each in study.metrics
    )
    over = f" (mean ± sd over {seeds} seeds)" if seeds > 1 else ""
    rows = phrases.split_size(study.dataset, "test")
    sentence = f"Use {name}, which has {figures}{over}" + (f", from {rows}." if rows else ".")
    if model.latency_ms is None:
        return sentence
    candidates = phrases.counted(study.timed_rows, "candidate")
    return f"{sentence} It ranks {candidates} in {phrases.milliseconds(model.latency_ms)}."


def _in_full(finalist: Finalist) -> str:
    return finalist.name + (f" ({phrases.settings(finalist.varied)})" if finalist.varied else "")


def reasons(found: Findings) -> list[str]:
    """Why it is recommended, how sure that is, and what was saved."""
    winner, grid = found.winner, found.grid
    if winner is None or found.is_too_slow:
        return []
    # Beside the axes, the comparison of single cells is news only if it finds what they don't.
    axes_differ = any(axis.verdict == "differs" for axis in found.axes)
    is_news = grid and grid.verdict == "differs" and not axes_differ
    says_more = found.against_reference and len(found.confirmed) > 2
    if found.recommended is winner:
        sentences = [
            " ".join(filter(None, [_choice(found, winner), lead(found)])),
            against_rivals(found) if says_more and len(winner.confirmed) != 1 else None,
            grid_sentence(found.study, grid) if grid and is_news else None,
            past(found),
            saved_model(found) or _earlier(found),
        ]
    else:
        best = f"The best single model is {_in_full(winner)}."
        sentences = [saved_model(found), blend(found), best, past(found)]
    return list(dict.fromkeys(filter(None, sentences)))


def _no_winner(found: Findings) -> str:
    trials = found.study.trials
    if found.is_too_slow:
        return (
            f"Nothing is recommended: no finalist ranks within {found.study.latency_limit_ms:g} ms."
        )
    if not trials:
        return "No trial has finished yet."
    if scored(trials):
        return f"No winner has been chosen yet, after {phrases.counted(len(trials), 'trial')}."
    return "Nothing won: every trial so far failed or diverged."


def _choice(found: Findings, winner: Finalist) -> str | None:
    if found.candidates < 2:
        return None
    among = f"validation {phrases.METRICS[found.study.objective]}"
    among += f" among {found.candidates:,} configurations"
    if limit := found.study.latency_limit_ms:
        among += f", where those within {limit:g} ms come first"
    return f"It {'wins' if winner.confirmed else 'leads'} on {among}."


def _earlier(found: Findings) -> str | None:
    """An extended study may have a new leader, whose test figures are still to come."""
    if not (runs := earlier_winner(found.study)):
        return None
    metric, own = found.study.objective, found.study.varied(runs[0])
    figure = over_seeds(getattr(run.test, metric) for run in runs)
    return (
        f"The best that has been tested so far is {runs[0].model}"
        f"{f' ({phrases.settings(own)})' if own else ''}, with a test {phrases.METRICS[metric]} of "
        f"{phrases.mean_and_sd(figure)}."
    )


def beside_the_verdict(found: Findings, grid: GridVerdict, axis: AxisVerdict) -> str:
    """How the recommended value stands to the verdict on its axis."""
    own = found.recommended_settings(grid.cells.layout.model)
    if axis.name not in own:
        return ""
    whose = "Recommended" if found.recommended is found.winner else "The best single model has"
    start = f"{whose}: {phrases.short(own[axis.name])}"
    if axis in found.overruled:
        return f"{start}, though the grid favours {phrases.short(axis.best)}."
    if axis.verdict != "inconclusive" and axis.cheapest != own[axis.name]:
        return f"{start}, though {phrases.short(axis.cheapest)} would do as well."
    return f"{start}."


def lead(found: Findings) -> str | None:
    """The runner-up, and how far the winner is ahead of it."""
    study, winner, pair = found.study, found.winner, found.lead
    if winner is None:
        return None
    if pair:
        gap = pair.differences[study.objective]
        return (
            f"The runner-up is {_set_apart(pair.second, winner)}. On test, the "
            f"winner {standing(gap, pair.outcome, study.objective, study.margin)}."
            + (f" {ONE_SEED}" if gap.seed_error is None else "")
        )
    if (second := unconfirmed_runner_up(study, winner)) is None:
        return against_rivals(found)
    ahead, behind = (each.when_chosen(study.objective).mean or 0.0 for each in (winner, second))
    side = "behind" if direction(study.objective) * (ahead - behind) >= 0 else "ahead"
    return (
        f"The runner-up is {_set_apart(second, winner)}, which was "
        f"{phrases.gap(abs(ahead - behind))} {phrases.METRICS[study.objective]} {side} on "
        "validation. That gap may be luck, as the runner-up was not retrained on fresh seeds."
    )


def past(found: Findings) -> str | None:
    study, worth = found.study, found.past
    if worth is None or not worth.gains:
        failed = worth and worth.error
        return f"The winner could not be trained without the past: {failed}" if failed else None
    gain, metric = worth.gains[study.objective], study.objective
    return (
        f"Without the past, {worth.model} has a test {phrases.METRICS[metric]} of "
        f"{phrases.mean_and_sd(gain.without)}. With the past, it "
        f"{standing(gain.difference, worth.outcome, metric, study.margin)}"
        + (", though one seed can't measure seed noise." if gain.difference.seeds == 1 else ".")
    )


def _set_apart(rival: Finalist, winner: Finalist) -> str:
    """Another configuration of the winner's model is named with the settings that differ."""
    own = {key: value for key, value in rival.varied.items() if value != winner.params.get(key)}
    is_sibling = own and rival.model == winner.model
    return rival.name + (f" ({phrases.settings(own)})" if is_sibling else "")


def interval_of(gap: Estimate) -> str:
    """With one seed, it is no interval for the configuration, and says so."""
    words = phrases.interval_in_words(phrases.span(gap))
    return words + " from the test rows alone" * (gap.seed_error is None and not gap.is_too_wide)


def standing(
    gap: Estimate, verdict: Outcome, metric: Objective, margin: float, other: str = ""
) -> str:
    """Completes "On test, the one ...". The difference has the sign that it has in the tables."""
    ahead = direction(metric) * gap.estimate >= 0
    verb = f"{'leads' if ahead else 'trails'} {other}".strip()
    verdicts: dict[Outcome, str] = {
        "better": "a real difference",
        "worse": "a real difference",
        "equivalent": f"which is within the margin of {margin:g}, and too small to matter",
        "inconclusive": "which may be noise",
    }
    return (
        f"{verb} ({phrases.signed(gap.estimate)} "
        f"{phrases.METRICS[metric]}, {interval_of(gap)}), "
        f"{verdicts[verdict]}"
    )


def blend_members(blended: Blended) -> str:
    return ", ".join(f"{share.name} {phrases.percent(share.weight)}" for share in blended.shares)


def blend(found: Findings) -> str | None:
    study, blended = found.study, found.blend
    if blended is None:
        return None
    gap = blended.differences[study.objective]
    stands = standing(gap, blended.outcome, study.objective, study.margin, "the best single model")
    trials = phrases.counted(len(blended.record.members), "trial")
    return f"On test, the blend of {trials} {stands}."


def saved_model(found: Findings) -> str | None:
    """What model/ holds and, if there is a blend, why."""
    study, saved, winner = found.study, found.saved, found.winner
    if saved is None or winner is None:
        return None
    metric = phrases.METRICS[study.objective]
    holds = "Once the study stops, model/ holds" if found.unfinished else "model/ holds"
    single = f"{winner.name} as trained in trial {saved.trial}"
    if len(winner.confirmed) > 1:
        figure = phrases.score(getattr(saved.test, study.objective))
        single += f", its best seed by validation (test {metric} {figure})"
    if found.blend is None:
        return f"{holds} {single}."
    record = found.blend.record
    reason = (
        f"on validation it {'beats' if record.gain > 0 else 'trails'} the best single model by "
        f"{phrases.gap(abs(record.gain))} {metric}"
    )
    if record.is_saved:
        return f"{holds} the blend: {reason}."
    if len(record.members) == 1:
        reason = "all its weight went to one trial"
    return f"{holds} {single}. The blend is not saved: {reason}."


def against_rivals(found: Findings) -> str:
    """The reference against every other finalist."""
    study, first, rivals = found.study, found.reference, found.against_reference
    if first is None or not (rivals or first.is_winner):
        return "Until it is retrained on fresh seeds, its lead may be luck."
    if len(first.confirmed) == 1:
        return ONE_SEED
    if found.candidates == 1 and not rivals:
        return "It is the only configuration in the study, so there is no lead to judge."
    if not rivals:
        return (
            "No other configuration was confirmed, so nothing shows that the winner truly "
            "beats the runner-up."
        )
    claims: dict[Outcome, str] = {
        "better": "is really better than {}",
        "worse": "is really worse than {}",
        "equivalent": f"is within {found.study.margin:g} of {{}}",
        "inconclusive": "can't be told from {}",
    }
    parts = []
    for kind, phrase in claims.items():
        names = [rival.second.name for rival in rivals if rival.outcome == kind]
        if names:
            parts.append(phrase.format(phrases.listed(names)))
    size = ""
    if len(rivals) == 1:
        gap, metric = rivals[0].differences[study.objective], phrases.METRICS[study.objective]
        size = f" ({phrases.signed(gap.estimate)} {metric}, {interval_of(gap)})"
    who = first.name if first.is_winner else f"the reference, {first.name},"
    return f"Allowing for seed and test-set noise, {who} {', and '.join(parts)}{size}."


def winners_curse(found: Findings) -> str | None:
    """Compares the score that selected the leading finalist with its score on fresh seeds."""
    metric = found.study.objective
    leader = next((finalist for finalist in found.confirmed if finalist.chosen_on), None)
    if leader is None:
        return None
    before, after = leader.when_chosen(metric).mean, leader.validation(metric).mean
    if before is None or after is None:
        return None
    return (
        f"{leader.name} had a validation {phrases.METRICS[metric]} of {phrases.score(before)} when "
        f"it was chosen, partly by luck, and has {phrases.score(after)} on "
        f"{phrases.counted(len(leader.confirmed), 'fresh seed')}."
    )


def pruning_summary(found: Findings) -> list[str]:
    audits = [audit for audit in found.audits if audit.pruned]
    pruned = sum(audit.pruned for audit in audits)
    amounts = []
    for unit in dict.fromkeys(audit.unit for audit in audits if audit.pruned):
        saved = sum(audit.epochs_saved for audit in audits if audit.unit == unit)
        share = saved / (saved + sum(audit.epochs_run for audit in audits if audit.unit == unit))
        amounts.append(
            f"{phrases.counted(round(saved), unit)} ({share:.0%} of what would have run)"
        )
    savings = (
        f"Pruning stopped {phrases.counted(pruned, 'trial')} and saved about "
        f"{phrases.listed(amounts)}."
    )
    eager = [f"It looks too eager for {a.model}: {eagerness(a)}." for a in audits if a.too_eager]
    if eager:
        return [savings, *eager]
    if max(audit.rungs[0].survivors.trials for audit in audits) < FEWEST_TO_WARN:
        return [savings, "Too few trials ran to their end to tell whether it was too eager."]
    return [savings, "The trials that ran to their end give no sign that it was too eager."]
