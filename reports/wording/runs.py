"""Sentences on a comparison of runs."""

from reports.analysis.runs import RunComparison, RunPair
from reports.wording import phrases
from reports.wording.answer import standing


def pair_sentence(compared: RunComparison, pair: RunPair) -> str:
    first, second = pair.first.name, pair.second.name
    if pair.outcome == "unpaired":
        return f"{first} and {second} can't be compared: {why_unpaired(pair)}."
    gap = pair.differences[compared.objective]
    what = "winner" if pair.family == "winners" else "saved model"
    found = standing(gap, pair.outcome, compared.objective, compared.margin)
    sentence = f"The {what} of {first}, set against that of {second}, {found}."
    if compared.seeds_may_decide(pair):
        seeds = phrases.counted(gap.seeds, "seed")
        sentence += f" The interval rests on {seeds}, and a higher confirm.seeds may decide it."
    return sentence


def why_unpaired(pair: RunPair) -> str:
    first, second = pair.first, pair.second
    return {
        None: "",
        "no winner": f"{(second if first.winner else first).name} has no winner with test figures "
        "yet",
        "rows": f"their test splits differ, with {first.test_rows:,.0f} and "
        f"{second.test_rows:,.0f} rows",
        "labels": "their test splits are equally long, but differ in their labels or weights",
        "resamples": "their test rows were resampled in different ways, as with another data.group",
        "data": "their data differs, and nothing shows that their test rows are the same",
    }[pair.obstacle]
