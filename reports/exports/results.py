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
from reports.exports.past import past_tables
from reports.inputs import Study
from reports.records import Objective
from reports.wording import phrases
from reports.wording.answer import blend_members
from reports.wording.grid import axis_span, cell_losses

MOST_PAIRS = 36  # more don't fit on a printed page; comparisons.csv has them all
FIRST_IS = "The first is"


def results(found: Findings) -> list[Listing]:
    tables = [leaderboard(found)] if found.finalists else []
    if found.blend and found.winner:
        tables.append(against_winner(found.blend, found.winner))
    if found.against_reference:
        tables.append(against_reference(found))
    if len(found.against_reference) < len(found.comparisons) <= MOST_PAIRS:
        tables.append(all_pairs(found))
    if found.past:
        tables += [each for each in past_tables(found.past) if each.rows]
    if found.grid and any(axis.evidence for axis in found.axes):
        tables.append(axes(found))
    drawn = (each for each in found.maps if each.cells.compared)
    return tables + [grid(found, each, m) for each in drawn for m in found.study.metrics]


def leaderboard(found: Findings) -> Listing:
    study, blend = found.study, found.blend
    order = f"Ranked by validation {phrases.METRICS[study.objective]}"
    order += (
        ", with the winner under the limit on latency first." if study.latency_limit_ms else "."
    )
    caption = f"The {'leader' if found.unfinished else 'recommended model'} is in bold."
    caption = caption if found.recommended else "None is saved."
    if any(len(finalist.confirmed) > 1 for finalist in found.finalists):
        caption += " Test figures are mean ± sd over seeds."
    rows = [
        _standing(study, finalist, finalist is found.recommended) for finalist in found.finalists
    ]
    devices = [finalist.device for finalist in found.finalists]
    if blend:
        place = 0 if blend is found.recommended else len(rows)
        # The first row sets the order of the columns.
        rows.insert(place, dict.fromkeys(rows[0], figure(None)) | _blend_standing(study, blend))
        devices.insert(place, blend.device)
        caption += " The blend is validated on rows left out of its fit."
    if any(finalist.latency_ms for finalist in found.finalists):
        caption += f" The latency is for {phrases.counted(study.timed_rows, 'candidate')}."
    if len({*devices, *(run.device for f in found.finalists for run in f.confirmed)} - {""}) > 1:
        caption += " Times are from the seeds that ran on the device named."
        for row, device in zip(rows, devices, strict=True):
            row["Device"] = Entry(device or phrases.MISSING)
    if all(sizes := [phrases.split_size(study.dataset, each) for each in ("validation", "test")]):
        caption += " Validation has {}, and test {}.".format(*sizes)
    if basis := phrases.weighting(study.dataset):
        caption += f" Figures are {basis}."
    return listing("leaderboard", caption, rows, order)


def _standing(study: Study, finalist: Finalist, strong: bool) -> dict[str, Entry]:
    size = figure(finalist.parameters, phrases.whole)
    if finalist.is_trees and finalist.parameters is not None:
        size = replace(size, text=f"{size.text} leaves")
    return {
        "Model": Entry(finalist.name, strong=strong, note=settings_note(finalist)),
        **scores(finalist, study.objective, study.metrics, strong=strong),
        "Seeds": figure(len(finalist.confirmed) or None, phrases.whole),
        "Parameters": size,
        "Training time": figure(finalist.seconds, phrases.duration),
        "Latency": figure(finalist.latency_ms, phrases.milliseconds),
        "Rows scored/s": figure(finalist.rows_per_second, phrases.whole),
    }


def _blend_standing(study: Study, blend: Blended) -> dict[str, Entry]:
    return {
        "Model": Entry(blend.name, strong=blend.record.is_saved, note=blend_members(blend)),
        **scores(blend, study.objective, study.metrics, strong=blend.record.is_saved),
        "Latency": figure(blend.latency_ms, phrases.milliseconds),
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


def against_reference(found: Findings) -> Listing:
    rivals = found.against_reference
    first = rivals[0].first.name
    rows = (
        {"Against": Entry(pair.second.name)} | _compared(pair, f"{first} is") for pair in rivals
    )
    together = " that allow for the number of pairs" if rivals[1:] else ""
    caption = (
        f"Each difference is {first} minus another finalist, on the seeds that both ran, with 95% "
        f"intervals{together}. {_judged_by(found.study)}"
    )
    return listing("against_reference", caption, rows)


def all_pairs(found: Findings) -> Listing:
    rows = (
        pair_name(pair.first.name, pair.second.name) | _compared(pair, FIRST_IS)
        for pair in found.comparisons
    )
    caption = "The first minus the second, with 95% intervals that allow for the number of pairs"
    if found.reference:
        caption += f". Those with {found.reference.name} count only each other, as above"
    return listing("pairs", f"{caption}. {_judged_by(found.study)}", rows)


def _judged_by(study: Study) -> str:
    return f"The verdict is by {phrases.METRICS[study.objective]}, at a margin of {study.margin:g}."


def _compared(pair: Comparison, header: str) -> dict[str, Entry]:
    seeds = seeds_column(pair.differences, "Shared seeds")
    return verdict_columns(header, pair.outcome, pair.differences) | seeds


def against_winner(blend: Blended, winner: Finalist) -> Listing:
    row = verdict_columns("The blend is", blend.outcome, blend.differences)
    caption = (
        "The blend minus the best single model's mean over seeds, with 95% intervals that cover "
        "another test set and other seeds of that model."
    )
    return listing("blend", caption, [{"Against": Entry(winner.name)} | row])


def pair_name(first: str, second: str) -> dict[str, Entry]:
    """One column, since only the first stays in view when a table scrolls."""
    return {"Pair": Entry(f"{first} vs {second}")}


def verdict_columns(
    header: str, outcome: Outcome, differences: Mapping[Objective, Estimate]
) -> dict[str, Entry]:
    is_open = outcome == "inconclusive"
    return {header: Entry("undecided" if is_open else outcome, strong=not is_open)} | {
        f"Test {phrases.METRICS[metric]}": _difference(gap) for metric, gap in differences.items()
    }


def seeds_column(differences: Mapping[Objective, Estimate], header: str) -> dict[str, Entry]:
    return {header: figure(differences["auc"].seeds, phrases.whole)}


def _difference(gap: Interval) -> Entry:
    return Entry(f"{phrases.signed(gap.estimate)} ({phrases.span(gap)})", gap.estimate)


def axes(findings: Findings) -> Listing:
    maps, found = findings.maps, findings.maps[0]
    own = findings.recommended_settings(found.cells.layout.model)
    metric = phrases.METRICS[found.objective]
    rows = (
        {
            "Axis": Entry(axis.name),
            "Verdict": Entry(
                axis.verdict + " (with exceptions)" * each.has_exceptions,
                strong=axis.verdict != "inconclusive",
            ),
            f"Gap in {metric}": figure(axis.effect, phrases.gap),
            "95% interval": Entry(axis_span(axis), axis.high),
            "As good as the best": Entry(", ".join(map(phrases.short, axis.as_good))),
            "Recommended": Entry(phrases.short(own.get(axis.name, phrases.MISSING))),
        }
        for each in maps
        for axis in each.axes
        if axis.effect is not None
    )
    caption = (
        f"The gap between each axis's best and worst value in validation {metric}, averaged"
        f" over its map's other axis, "
        f"against a margin of {found.margin:g}. The intervals cover other seeds"
        + (" and other validation rows." if found.covers_rows else " alone.")
    )
    if any(each.has_exceptions for each in maps):
        caption += " The exceptions are an interaction, an outlying cell or a trial left out."
    return listing("axes", caption, rows)


def spread(seeds: OverSeeds) -> Entry:
    return Entry(phrases.mean_and_sd(seeds), seeds.mean)


def grid(found: Findings, verdict: GridVerdict, metric: Objective) -> Listing:
    cells, layout = verdict.cells, verdict.cells.layout
    advised = found.recommended_cell(verdict)
    holds = "the best search trial († if it was pruned) and the number of trials. Uncontrolled"
    if cells.controlled:
        holds = f"mean ± 95% interval over {cells.rounds} seeds"
        holds = holds if cells.rounds > 1 else "one seed per cell"
    sides = (
        f"{layout.rows} (rows) and {layout.columns} (columns)" if layout.columns else layout.rows
    )
    return Listing(
        f"grid_{metric}" + f"_{layout.rows}" * (verdict is not found.grid),
        f"Validation {phrases.METRICS[metric]} of {layout.model} by {sides}: {holds}."
        + " The recommended values are in bold." * bool(advised),
        [" / ".join(layout.names), *map(phrases.short, layout.column_values)],
        [
            [
                Entry(phrases.short(value)),
                *(_cell(cells, (i, j), metric, advised) for j in range(cells.shape[1])),
            ]
            for i, value in enumerate(layout.row_values)
        ],
    )


def _cell(cells: Cells, position: Position, metric: Objective, advised: Position | None) -> Entry:
    cell, seeds = cells.at[position], cells.figure(position, metric)
    if seeds.mean is None:
        return Entry(cell_losses(cell) or phrases.MISSING)
    text = phrases.mean_and_interval(seeds.mean, cells.interval(position, metric))
    if not cells.controlled:
        text += f"{'†' * cells.is_from_pruned(position, metric)} ({len(cell.trials)})"
    return Entry(text, seeds.mean, strong=position == advised)
