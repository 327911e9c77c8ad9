"""What to run next. Each step follows from a finding."""

import json
from collections.abc import Iterator

from reports.analysis.findings import Findings
from reports.analysis.ranges import next_ranges
from reports.analysis.ranking import scored
from reports.inputs import Searched
from reports.wording import phrases
from reports.wording.grid import next_step
from reports.wording.warnings import cautions

MOST_STEPS = 2


def advice(found: Findings) -> str:
    return f"Next, {'; then '.join(_steps(found)[:MOST_STEPS])}."


def next_flags(found: Findings) -> list[str]:
    """To add to the study's command. Some changes need a new folder, so all of them get one."""
    ranges = {} if found.unfinished else next_ranges(found)
    flags = ["--out", phrases.new_folder(found.study.name, "next")] if ranges else []
    for (model, name), searched in ranges.items():
        key = f"models.{model}.{'training.' * searched.is_training}{name}"
        flags += ["--set", f"{key}={_as_yaml(searched)}"]
    return flags


def _as_yaml(searched: Searched) -> str:
    if searched.choices is None:
        low, high = phrases.short(searched.low), phrases.short(searched.high)
        return f"{{min: {low}, max: {high}{', log: true' * searched.log}}}"
    listed = json.dumps(searched.choices, ensure_ascii=False)
    if any(isinstance(value, list | dict) for value in searched.choices):
        return f"{{choice: {listed}}}"
    return listed if searched.choices[1:] else listed[1:-1]


def _steps(found: Findings) -> list[str]:
    remedies = [caution.remedy for caution in cautions(found) if caution.remedy]
    if found.study.trials and not scored(found.study.trials):
        return remedies
    if found.unfinished or found.winner is None:
        return ["let the study finish, or run its command again if it has stopped"]

    if found.is_too_slow:
        return ["raise serving.latency_ms, or add a smaller model"]

    steps = []
    if len(found.winner.confirmed) < 2:
        steps.append("run the study with confirm.seeds at 3 or more, to measure seed noise")
    # Only the first steps are shown, and remedies must not crowd out the grid's open question.
    steps += [*remedies[:1], *_for_grid(found), *remedies[1:], *_for_rivals(found)]
    return steps or ["put the saved model to use"]


def _for_grid(found: Findings) -> Iterator[str]:
    if step := next_step(found):
        yield step
    if better := {axis.name: axis.best for axis in found.overruled}:
        yield f"try the winner with {phrases.settings(better)}, which the grid favours"


def _for_rivals(found: Findings) -> Iterator[str]:
    if found.recommended is found.blend:
        return  # the order of its members changes nothing
    if pairs := found.pairs_for_more_seeds:
        # Not confirm.max_seeds: the study stops adding seeds once validation has its answer.
        most = max(pair.differences[found.study.objective].seeds for pair in pairs)
        first, others = pairs[0].first.name, phrases.listed(pair.second.name for pair in pairs)
        yield f"set confirm.seeds to a number above {most}, which may tell {first} from {others}"
    elif pairs := found.open_pairs:
        first, others = pairs[0].first.name, phrases.listed(pair.second.name for pair in pairs)
        yield (
            f"test on more rows to tell {first} from {others}, as the doubt comes from the test "
            "split and not from the seeds, or else choose by cost"
        )
    elif len(found.finalists) == 1 and any(found.study.searched.values()):
        yield "set confirm.top to 3 to test the winner against its runners-up"
