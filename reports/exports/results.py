"""The tables that a paper would print: the leaderboard, the comparisons and the grid."""

from collections.abc import Mapping
from dataclasses import replace

from reports.analysis.comparisons import Blended, Comparison, Outcome
from reports.analysis.finalists import Finalist
from reports.analysis.findings import Findings
from reports.analysis.grid.cells import Cells
from reports.analysis.grid.departures import Position
from reports.analysis.grid.verdicts import GridVerdict
from reports.analysis.intervals import Interval, OverSeeds
from reports.analysis.paired import Estimate
from reports.exports.listing import Entry, Listing, figure, listing
from reports.inputs import Study
from reports.records import Objective
from reports.wording import phrases
from reports.wording.answer import blend_members
from reports.wording.grid import axis_span, cell_losses

MOST_PAIRS = 36  # more don't fit on a printed page; comparisons.csv has them all


def results(found: Findings) -> list[Listing]:
    objective = found.study.objective
    tables = [leaderboard(found)] if found.finalists else []
    if found.blend and found.winner:
        tables.append(against_winner(found.blend, found.winner, objective))
    if found.against_reference:
        tables.append(pairs("against_reference", found.against_reference, objective))
    if len(found.against_reference) < len(found.comparisons) <= MOST_PAIRS:
        tables.append(pairs("pairs", found.comparisons, objective))
    if found.grid and any(axis.evidence for axis in found.axes):
        tables.append(axes(found.maps))
    if found.grid and found.grid.cells.compared:
        tables += [grid(found.grid, metric) for metric in found.study.metrics]
    return tables


def leaderboard(found: Findings) -> Listing:
    study, blend = found.study, found.blend
    caption = f"Ranked by validation {phrases.METRICS[study.objective]}, with the winner in bold."
    if any(len(finalist.confirmed) > 1 for finalist in found.finalists):
        caption += " Test figures are mean ± sd over seeds."
    rows = [_standing(study, finalist) for finalist in found.finalists]
    devices = [finalist.device for finalist in found.finalists]
    if blend:
        rows.append(_blend_standing(study, blend))
        devices.append(blend.device)
        caption += " The blend comes last, and is validated on rows left out of its fit."
    if len({*devices, *(run.device for f in found.finalists for run in f.confirmed)} - {""}) > 1:
        caption += " Times are from the seeds that ran on the device named."
        for row, device in zip(rows, devices, strict=True):
            row["Device"] = Entry(device or phrases.MISSING)
    if all(sizes := [phrases.split_size(study.dataset, each) for each in ("validation", "test")]):
        caption += " Validation has {}, and test {}.".format(*sizes)
    if basis := phrases.weighting(study.dataset):
        caption += f" Figures are {basis}."
    return listing("leaderboard", caption, rows)


def _standing(study: Study, finalist: Finalist) -> dict[str, Entry]:
    size = figure(finalist.parameters, phrases.whole)
    if finalist.is_trees and finalist.parameters is not None:
        size = replace(size, text=f"{size.text} leaves")
    return {
        "Model": Entry(finalist.name, strong=finalist.is_winner, note=settings_note(finalist)),
        **scores(finalist, study.objective, study.metrics, strong=finalist.is_winner),
        "Seeds": figure(len(finalist.confirmed) or None, phrases.whole),
        "Parameters": size,
        "Training time": figure(finalist.seconds, phrases.duration),
        "Rows scored/s": figure(finalist.rows_per_second, phrases.whole),
    }


def _blend_standing(study: Study, blend: Blended) -> dict[str, Entry]:
    return {
        "Model": Entry(blend.name, note=blend_members(blend) + "; saved" * blend.record.is_saved),
        **scores(blend, study.objective, study.metrics),
        "Rows scored/s": figure(blend.record.scored_rows_per_second, phrases.whole),
    }


def settings_note(finalist: Finalist) -> str:
    """A line may break between two settings, but not between a name and its value."""
    return phrases.settings(finalist.varied, "\N{NO-BREAK SPACE}")


def scores(
    model: Finalist | Blended, objective: Objective, metrics: list[Objective], strong: bool = False
) -> dict[str, Entry]:
    validated = {
        f"Validation {phrases.METRICS[objective]}": figure(model.validation(objective).mean)
    }
    return validated | {
        f"Test {phrases.METRICS[metric]}": replace(spread(model.test(metric)), strong=strong)
        for metric in metrics
    }


def pairs(name: str, comparisons: list[Comparison], objective: Objective) -> Listing:
    rows = (
        pair_row(pair.first.name, pair.second.name, pair.outcome, pair.differences, objective)
        | seeds_column(pair.differences, "Shared seeds")
        for pair in comparisons
    )
    together = f" that hold for all {len(comparisons)} pairs at once" if comparisons[1:] else ""
    caption = f"First minus second on the seeds that both ran, with 95% intervals{together}."
    return listing(name, caption, rows)


def against_winner(blend: Blended, winner: Finalist, objective: Objective) -> Listing:
    row = pair_row(blend.name, winner.name, blend.outcome, blend.differences, objective)
    caption = (
        "The blend minus the winner's mean over seeds, with 95% intervals that cover another test "
        "set and other seeds of the winner."
    )
    return listing("blend", caption, [row])


def pair_row(
    first: str,
    second: str,
    outcome: Outcome,
    differences: Mapping[Objective, Estimate],
    objective: Objective,
) -> dict[str, Entry]:
    return {
        "First": Entry(first),
        "Second": Entry(second),
        f"First, by {phrases.METRICS[objective]}": Entry(
            "undecided" if outcome == "inconclusive" else outcome, strong=outcome != "inconclusive"
        ),
        **{
            f"Test {phrases.METRICS[metric]}": _difference(gap)
            for metric, gap in differences.items()
        },
    }


def seeds_column(differences: Mapping[Objective, Estimate], header: str) -> dict[str, Entry]:
    return {header: figure(differences["auc"].seeds, phrases.whole)}


def _difference(gap: Interval) -> Entry:
    return Entry(f"{phrases.signed(gap.estimate)} ({phrases.span(gap)})", gap.estimate)


def axes(maps: list[GridVerdict]) -> Listing:
    found = maps[0]
    metric = phrases.METRICS[found.objective]
    rows = (
        {
            "Axis": Entry(axis.name),
            "Verdict": Entry(
                axis.verdict + " (with exceptions)" * each.has_exceptions,
                strong=axis.verdict != "inconclusive",
            ),
            "Best": Entry(phrases.short(axis.best)),
            "Worst": Entry(phrases.short(axis.worst)),
            f"Gap in {metric}": figure(axis.effect, phrases.gap),
            "95% interval": Entry(axis_span(axis), axis.high),
            "Cheapest as good": Entry(phrases.short(axis.cheapest)),
        }
        for each in maps
        for axis in each.axes
        if axis.effect is not None
    )
    caption = (
        f"The effect of each axis on validation {metric}, averaged over its map's other axis, "
        f"against a margin of {found.margin:g}. The intervals cover other seeds"
        + (" and other validation rows." if found.covers_rows else " alone.")
    )
    if any(each.has_exceptions for each in maps):
        caption += " The exceptions are an interaction, an outlying cell or a trial left out."
    return listing("axes", caption, rows)


def spread(seeds: OverSeeds) -> Entry:
    return Entry(phrases.mean_and_sd(seeds), seeds.mean)


def grid(found: GridVerdict, metric: Objective) -> Listing:
    cells, tied = found.cells, found.tied if metric == found.objective else []
    layout, best = cells.layout, cells.best(metric)
    marked = [] if len(tied) == len(cells.compared) else [at for at in tied if at != best]
    holds = "the best search trial († if it was pruned) and the number of trials. Uncontrolled."
    if cells.controlled:
        holds = f"mean ± 95% interval over {cells.rounds} seeds."
        holds = holds if cells.rounds > 1 else "one seed per cell."
    holds += " The best is in bold"
    if marked:
        holds += ", and * marks the cells that it is not shown to beat by the margin"
    elif tied == [best]:
        holds += ", and beats every other"
    elif tied:
        holds += ", but is not shown to beat any other by the margin"
    return Listing(
        f"grid_{metric}",
        f"Validation {phrases.METRICS[metric]} of {layout.model} by {layout.rows} (rows) and "
        f"{layout.columns} (columns): {holds}.",
        [f"{layout.rows} / {layout.columns}", *map(phrases.short, layout.column_values)],
        [
            [
                Entry(phrases.short(value)),
                *(_cell(cells, (i, j), metric, best, marked) for j in range(cells.shape[1])),
            ]
            for i, value in enumerate(layout.row_values)
        ],
    )


def _cell(
    cells: Cells, position: Position, metric: Objective, best: Position, marked: list[Position]
) -> Entry:
    cell, seeds = cells.at[position], cells.figure(position, metric)
    if seeds.mean is None:
        return Entry(cell_losses(cell) or phrases.MISSING)
    text = phrases.mean_and_interval(seeds.mean, cells.interval(position, metric))
    if not cells.controlled:
        text += f"{'†' * cells.is_from_pruned(position, metric)} ({len(cell.trials)})"
    return Entry("*" * (position in marked) + text, seeds.mean, strong=position == best)
