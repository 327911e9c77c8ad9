"""The tables of a comparison of runs."""

from reports.analysis.comparisons import Blended
from reports.analysis.runs import Family, Run, RunComparison, differing_settings
from reports.exports.listing import Entry, Listing, figure, listing
from reports.exports.results import (
    FIRST_IS,
    pair_name,
    scores,
    seeds_column,
    settings_note,
    verdict_columns,
)
from reports.wording import phrases
from reports.wording.answer import blend_members
from reports.wording.runs import why_unpaired

_COVERS: dict[Family, str] = {
    "winners": "another test set and other seeds; with one seed, a pair stays undecided",
    "saved models": "another test set, for these very models",
}


def run_tables(compared: RunComparison) -> list[Listing]:
    tables = [
        _runs(compared),
        _pairs(compared),
        _unpaired(compared),
        _settings(compared.runs),
    ]
    return [table for table in tables if table.rows]


def _runs(compared: RunComparison) -> Listing:
    what = "saved model" if compared.family == "saved models" else "winner, as mean ± sd over seeds"
    caption = (
        f"Each run's {what}. The best, in bold, is chosen by validation, since a run chosen by "
        "test would look too good."
    )
    return listing("runs", caption, (_run(compared, run) for run in compared.runs))


def _run(compared: RunComparison, run: Run) -> dict[str, Entry]:
    model, saved = run.found.recommended, run.found.saved
    if model is None or saved is None:
        return {"Run": Entry(run.name), "Model": Entry("none yet")}
    note = blend_members(model) if isinstance(model, Blended) else settings_note(model)
    row = {
        "Run": Entry(run.name, strong=run in compared.best, note=note),
        "Model": Entry(model.name),
    }
    row |= scores(model, compared.objective, compared.metrics)
    if compared.family == "winners":
        return row | {"Seeds": figure(model.test("auc").n, phrases.whole)}
    return row | {
        f"Test {phrases.METRICS[m]}": figure(getattr(saved.test, m)) for m in compared.metrics
    }


def _pairs(compared: RunComparison) -> Listing:
    family = compared.family
    rows = [
        pair_name(pair.first.name, pair.second.name)
        | verdict_columns(FIRST_IS, outcome, pair.differences)
        | (seeds_column(pair.differences, "Fewest seeds") if family == "winners" else {})
        for pair in compared.verdicts
        if (outcome := pair.outcome) != "unpaired"
    ]
    caption = (
        f"The {family} of runs that share their test rows, first minus second. The verdict is by "
        f"{phrases.METRICS[compared.objective]}, at a margin of "
        f"{compared.margin:g}. The 95% intervals hold for all pairs on the same rows at once, and "
        f"cover {_COVERS[family]}."
    )
    return listing("pairs", caption, rows)


def _unpaired(compared: RunComparison) -> Listing:
    rows = (
        pair_name(p.first.name, p.second.name) | {"Why": Entry(why_unpaired(p))}
        for p in compared.pairs
        if p.outcome == "unpaired"
    )
    caption = "These pairs have no interval. Figures from different rows don't rank their models."
    return listing("unpaired", caption, rows)


def _settings(runs: list[Run]) -> Listing:
    return Listing(
        "settings",
        "The settings in which the study files or their winners differ. A run with a dash has no "
        "such setting.",
        ["Setting", *(run.name for run in runs)],
        [
            [Entry(key)]
            + [Entry(phrases.short(own.get(run.name, phrases.MISSING))) for run in runs]
            for key, own in differing_settings(runs).items()
        ],
    )
