"""The tables that a paper would print: the leaderboard, the comparisons and the grid."""

from dataclasses import replace

from reports import wording
from reports.exports.listing import Entry, Listing, figure, listing
from reports.findings.comparisons import Comparison
from reports.findings.finalists import Finalist
from reports.findings.grid import Cells
from reports.findings.overview import Findings
from reports.inputs import Objective
from reports.statistics.factorial import Position
from reports.statistics.seeds import Interval, OverSeeds


def results(found: Findings) -> list[Listing]:
    tables = [leaderboard(found)] if found.finalists else []
    if found.against_reference:
        tables.append(pairs("against_reference", found.against_reference, found.study.objective))
    if any(axis.effect is not None for axis in found.axes):
        tables.append(axes(found))
    if found.cells and found.cells.compared:
        tables += [grid(found.cells, metric) for metric in found.study.metrics]
    return tables


def leaderboard(found: Findings) -> Listing:
    metric = wording.METRICS[found.study.objective]
    caption = f"Ranked by validation {metric}, with the winner in bold."
    if any(len(finalist.confirmed) > 1 for finalist in found.finalists):
        caption += " Test figures are mean ± sd over seeds."
    return listing("leaderboard", caption, (_standing(found, f) for f in found.finalists))


def _standing(found: Findings, finalist: Finalist) -> dict[str, Entry]:
    objective, won = found.study.objective, finalist.is_winner
    # A line may break between two settings, but not between a name and its value.
    settings = wording.settings(finalist.varied, "\N{NO-BREAK SPACE}")
    return {
        "Model": Entry(finalist.name, strong=won, note=settings),
        f"Validation {wording.METRICS[objective]}": figure(finalist.validation(objective).mean),
        **{
            f"Test {wording.METRICS[metric]}": replace(spread(finalist.test(metric)), strong=won)
            for metric in found.study.metrics
        },
        "Seeds": figure(len(finalist.confirmed) or None, wording.whole),
        "Parameters": figure(finalist.parameters, wording.whole),
        "Training time": figure(finalist.seconds, wording.duration),
        "Rows scored/s": figure(finalist.rows_per_second, wording.whole),
    }


def pairs(name: str, comparisons: list[Comparison], objective: Objective) -> Listing:
    rows = (
        {
            "First": Entry(pair.first.name),
            "Second": Entry(pair.second.name),
            f"First, by {wording.METRICS[objective]}": Entry(
                "undecided" if pair.outcome == "inconclusive" else pair.outcome,
                strong=pair.outcome != "inconclusive",
            ),
            "Shared seeds": figure(pair.differences[objective].seeds, wording.whole),
            **{
                f"Test {wording.METRICS[metric]}": _difference(gap)
                for metric, gap in pair.differences.items()
            },
        }
        for pair in comparisons
    )
    together = f" that hold for all {len(comparisons)} pairs at once" if comparisons[1:] else ""
    caption = f"First minus second on the seeds that both ran, with 95% intervals{together}."
    return listing(name, caption, rows)


def _difference(gap: Interval) -> Entry:
    return Entry(f"{wording.signed(gap.estimate)} ({wording.span(gap)})", gap.estimate)


def axes(found: Findings) -> Listing:
    metric = wording.METRICS[found.study.objective]
    rows = (
        {
            "Axis": Entry(axis.name),
            "Verdict": Entry(
                axis.verdict + " (with exceptions)" * axis.has_exceptions,
                strong=axis.verdict != "inconclusive",
            ),
            "Best": Entry(wording.short(axis.best)),
            "Worst": Entry(wording.short(axis.worst)),
            f"{metric} between them": figure(axis.effect, wording.gap),
            "95% interval": Entry(axis.span, axis.high),
            "Cheapest as good": Entry(wording.short(axis.cheapest)),
        }
        for axis in found.axes
        if axis.effect is not None
    )
    caption = (
        f"The effect of each axis on validation {metric}, averaged over the other axis, against a "
        f"margin of {found.study.margin:g}."
    )
    if any(axis.has_exceptions for axis in found.axes):
        caption += " The exceptions are an interaction, an outlying cell or a trial left out."
    return listing("axes", caption, rows)


def spread(seeds: OverSeeds) -> Entry:
    return Entry(wording.mean_and_sd(seeds), seeds.mean)


def grid(cells: Cells, metric: Objective) -> Listing:
    layout, tied = cells.layout, cells.tied_with_best(metric)
    holds = "the best search trial (and the number of trials; † all pruned). Uncontrolled."
    if tied:
        holds = (
            f"mean ± 95% interval over {cells.seeds} seeds. Bold cells cannot be told from "
            "the best."
        )
    elif cells.controlled:
        holds = f"{wording.counted(cells.seeds, 'seed')} per cell, too few to compare single cells."
    return Listing(
        f"grid_{metric}",
        f"Validation {wording.METRICS[metric]} of {layout.model} by {layout.rows} (rows) and "
        f"{layout.columns} (columns): {holds}",
        [f"{layout.rows} / {layout.columns}", *map(wording.short, layout.column_values)],
        [
            [
                Entry(wording.short(value)),
                *(_cell(cells, (i, j), metric, (i, j) in tied) for j in range(cells.shape[1])),
            ]
            for i, value in enumerate(layout.row_values)
        ],
    )


def _cell(cells: Cells, position: Position, metric: Objective, tied: bool) -> Entry:
    cell, seeds = cells.at[position], cells.figure(position, metric)
    if seeds.mean is None:
        return Entry(cell.losses or wording.MISSING)
    text = wording.mean_and_interval(seeds.mean, cells.interval(position, metric))
    if not cells.controlled:
        text += f"{'†' * cell.all_pruned} ({len(cell.trials)})"
    return Entry(text, seeds.mean, strong=tied)
