"""The tables that a paper would print: the leaderboard and the grids."""

from dataclasses import replace
from typing import Any

from reports import wording
from reports.exports.listing import Entry, Listing, figure, listing
from reports.findings.finalists import Finalist
from reports.findings.grid import Cells, Position
from reports.findings.overview import Findings
from reports.findings.verdict import tied_with_best
from reports.inputs import Objective
from reports.statistics.seeds import OverSeeds


def results(found: Findings) -> list[Listing]:
    tables = [leaderboard(found)] if found.finalists else []
    if found.cells and found.cells.compared:
        tables += [grid(found.cells, metric) for metric in wording.METRICS]
    return tables


def leaderboard(found: Findings) -> Listing:
    metric = wording.METRICS[found.study.objective]
    caption = f"Ranked by validation {metric}, with the winner in bold."
    if any(len(finalist.confirmed) > 1 for finalist in found.finalists):
        caption += " Test figures are mean ± sd over seeds."
    return listing("leaderboard", caption, (_standing(found, f) for f in found.finalists))


def _standing(found: Findings, finalist: Finalist) -> dict[str, Entry]:
    objective, won = found.study.objective, finalist.is_winner
    return {
        "Model": Entry(finalist.name, strong=won, note=_unbroken(finalist.varied)),
        f"Validation {wording.METRICS[objective]}": figure(finalist.validation(objective).mean),
        "Test AUC": replace(spread(finalist.test("auc")), strong=won),
        "Test Logloss": replace(spread(finalist.test("logloss")), strong=won),
        "Seeds": figure(len(finalist.confirmed) or None, wording.whole),
        "Parameters": figure(finalist.parameters, wording.whole),
        "Training time": figure(finalist.seconds, wording.duration),
        "Rows scored/s": figure(finalist.rows_per_second, wording.whole),
    }


def _unbroken(params: dict[str, Any]) -> str:
    """A line may break between two settings, but not between a name and its value."""
    return ", ".join(f"{name}\N{NO-BREAK SPACE}{wording.short(v)}" for name, v in params.items())


def spread(seeds: OverSeeds) -> Entry:
    return Entry(wording.mean_and_sd(seeds), seeds.mean)


def grid(cells: Cells, metric: Objective) -> Listing:
    axes, tied = cells.axes, tied_with_best(cells, metric)
    holds = "the best search trial (and the number of trials; † all pruned). Uncontrolled."
    if tied:
        holds = (
            f"mean ± 95% interval over {len(cells.seeds)} seeds. Bold cells cannot be told from "
            "the best."
        )
    elif cells.controlled:
        holds = f"{wording.counted(len(cells.seeds), 'seed')} a cell, too little to compare them."
    return Listing(
        f"grid_{metric}",
        f"Validation {wording.METRICS[metric]} of {axes.model} by {axes.rows} (rows) and "
        f"{axes.columns} (columns): {holds}",
        [f"{axes.rows} / {axes.columns}", *map(wording.short, axes.column_values)],
        [
            [
                Entry(wording.short(value)),
                *(_cell(cells, (i, j), metric, (i, j) in tied) for j in range(cells.shape[1])),
            ]
            for i, value in enumerate(axes.row_values)
        ],
    )


def _cell(cells: Cells, position: Position, metric: Objective, tied: bool) -> Entry:
    cell, seeds = cells.at[position], cells.figure(position, metric)
    if seeds.mean is None:
        return Entry(cell.losses or wording.MISSING)
    text = wording.mean_and_interval(seeds)
    if not cells.controlled:
        text += f"{'†' * cell.all_pruned} ({len(cell.trials)})"
    return Entry(text, seeds.mean, strong=tied)
