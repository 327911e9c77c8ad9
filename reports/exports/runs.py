"""The tables of a comparison of runs."""

from reports.analysis.runs import Family, Run, RunComparison, differing_settings
from reports.exports.listing import Entry, Listing, figure, listing
from reports.exports.results import pair_row, scores, seeds_column, settings_note
from reports.wording import phrases
from reports.wording.answer import blend_members
from reports.wording.runs import why_unpaired

_COVERS: dict[Family, str] = {
    "winners": "another test set and other seeds; with one seed, a pair stays undecided",
    "saved models": "another test set, for these very models",
}


def run_tables(compared: RunComparison) -> list[Listing]:
    tables = [
        _winners(compared),
        *(_pairs(compared, family) for family in _COVERS),
        _unpaired(compared),
        _settings(compared.runs),
    ]
    return [table for table in tables if table.rows]


def _winners(compared: RunComparison) -> Listing:
    rows, figures = [], (compared.objective, compared.metrics)
    for run in compared.runs:
        winner, blend = run.winner, run.found.blend
        if winner is None:
            rows.append({"Run": Entry(run.name), "Model": Entry("none yet")})
            continue
        names = {"Run": Entry(run.name, note=settings_note(winner)), "Model": Entry(winner.name)}
        seeds = {"Seeds": figure(len(winner.confirmed), phrases.whole)}
        rows.append(names | scores(winner, *figures) | seeds)
        if blend and blend.record.is_saved:
            names = {"Run": Entry(run.name), "Model": Entry(blend.name, note=blend_members(blend))}
            rows.append(names | scores(blend, *figures))
    caption = (
        "Each run's winner, as mean ± sd over seeds, and its blend where that is the saved model. "
        "Choose between runs by validation: the test figure of a run chosen by test is optimistic."
    )
    return listing("runs", caption, rows)


def _pairs(compared: RunComparison, family: Family) -> Listing:
    rows = [
        pair_row(pair.first.name, pair.second.name, outcome, pair.differences, compared.objective)
        | (seeds_column(pair.differences, "Fewest seeds") if family == "winners" else {})
        for pair in compared.pairs
        if pair.family == family and (outcome := pair.outcome) != "unpaired"
    ]
    caption = (
        f"The {family} of runs that share their test rows, first minus second, against a margin of "
        f"{compared.margin:g}. The 95% intervals hold for all pairs on the same rows at once, and "
        f"cover {_COVERS[family]}."
    )
    return listing(family.replace(" ", "_"), caption, rows)


def _unpaired(compared: RunComparison) -> Listing:
    rows = (
        {
            "First": Entry(p.first.name),
            "Second": Entry(p.second.name),
            "Why": Entry(why_unpaired(p)),
        }
        for p in compared.pairs
        if p.outcome == "unpaired"
    )
    caption = "These pairs have no interval. Figures from different rows don't rank their models."
    return listing("unpaired", caption, rows)


def _settings(runs: list[Run]) -> Listing:
    return Listing(
        "settings",
        "The settings in which the study files, or their winners, differ.",
        ["Setting", *(run.name for run in runs)],
        [
            [Entry(key)]
            + [Entry(phrases.short(own.get(run.name, phrases.MISSING))) for run in runs]
            for key, own in differing_settings(runs).items()
        ],
    )
