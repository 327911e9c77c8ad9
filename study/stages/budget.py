"""How long the rest of a study will take, judged by the trials that have ended."""

import math
from statistics import fmean

from study.stages.standings import Standings
from study.store.records import TrialRecord

# Another seed may train for more epochs than the one that was timed.
SLACK = 1.3
REPORT_SECONDS = 10
RECENT_TRIALS = 100  # TPE drifts towards cheaper or dearer configurations


def seconds_to_confirm(standings: Standings, slots: int) -> float | None:
    """The time to keep back for today's finalists, or None while no trial has shown it."""
    timed = {record.configuration: record.seconds for record in standings.records if record.best}
    if not timed:
        return None
    spaces = standings.spec.spaces.values()
    wanted = standings.wanted_confirm(spaces)
    missing = [each for each in wanted if not standings.has(each)]
    if not missing:  # but a search that goes on may yet find a new winner
        missing = standings.wanted_confirm(
            [each for each in spaces if standings.search_left(each)][:1]
        )
    typical = fmean(timed.values())
    costs = [timed.get(each.candidate.configuration, typical) for each in missing] or [0.0]
    rounds = math.ceil(len(costs) / slots)
    return SLACK * max(max(costs), rounds * fmean(costs)) + REPORT_SECONDS


def seconds_left(standings: Standings, slots: int) -> float | None:
    """One model may take a hundred times as long as the next, so each goes by its own trials."""
    typical = _recent_seconds(standings.records)
    if typical is None:
        return None
    spaces = [each for each in standings.spec.spaces.values() if not standings.given_up(each)]
    searching = sum(
        standings.search_left(each) * (_recent_seconds(standings.searches[each.label]) or typical)
        for each in spaces
    )
    complete = [record for record in standings.records if record.state == "complete"]
    timed = {record.configuration: record.seconds for record in complete}
    wanted = standings.wanted_grid() + standings.wanted_confirm(spaces)
    missing = [each.candidate.configuration for each in wanted if not standings.has(each)]
    costs = [timed[each] for each in missing if each in timed]
    done, planned = standings.counts()
    untimed = sum(planned[s] - done[s] for s in planned if s != "search") - len(costs)
    costs += [_recent_seconds(complete) or typical] * untimed
    return max([(searching + sum(costs)) / max(slots, 1), *costs])


def _recent_seconds(records: list[TrialRecord]) -> float | None:
    seconds = [record.seconds for record in records[-RECENT_TRIALS:] if record.best]
    return fmean(seconds) if seconds else None
