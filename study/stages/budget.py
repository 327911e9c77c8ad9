"""How long the rest of a study will take, judged by the trials that have ended."""

import math
from statistics import fmean

from study.stages.standings import Standings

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
    done, planned = standings.counts()
    records = [record for record in standings.records[-RECENT_TRIALS:] if record.best]
    if not records:
        return None
    unpruned = [record for record in records if record.state == "complete"] or records
    searching = (planned["search"] - done["search"]) * fmean(each.seconds for each in records)
    later = sum(planned[stage] - done[stage] for stage in planned if stage != "search")
    return (searching + later * fmean(each.seconds for each in unpruned)) / max(slots, 1)
