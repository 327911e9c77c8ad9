"""Sentences on a comparison of runs."""

from reports.analysis.runs import RunComparison, RunPair
from reports.wording import phrases
from reports.wording.answer import standing


def answer(compared: RunComparison) -> list[str]:
    """Which run is best, how it stands against each other one, and which can't be compared."""
    sentences, metric = [], phrases.METRICS[compared.objective]
    for best in compared.best:
        model = best.found.recommended
        assert model
        own = [p for p in compared.verdicts if p.differences and best in (p.first, p.second)]
        among = "" if len(own) + 1 == len(compared.runs) else " of those that share its rows"
        validated = phrases.score(model.validation(compared.objective).mean)
        sentences.append(
            f"{best.name} is the best run{among}, by its validation {metric} of {validated}."
        )
        sentences += [pair_sentence(compared, pair) for pair in own]
    return sentences + [pair_sentence(compared, p) for p in compared.verdicts if not p.differences]


def pair_sentence(compared: RunComparison, pair: RunPair) -> str:
    first, second = pair.first.name, pair.second.name
    if pair.outcome == "unpaired":
        return f"{first} and {second} can't be compared: {why_unpaired(pair)}."
    gap = pair.differences[compared.objective]
    found = standing(gap, pair.outcome, compared.objective, compared.margin, second)
    sentence = f"On test, {first} {found}."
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
