"""When each trial ran."""

from collections.abc import Iterable

from reports.figures.chart import Chart, Exhibit, axis, by_row, height_for, lines, lying_bars, plain
from reports.figures.colours import BLUE, GREEN, GREY, ORANGE, PAPER, PURPLE, SKY, VERMILION
from reports.inputs import Study
from reports.records import TrialRecord
from reports.wording import phrases

KIND_COLOURS = {
    "pruned": GREY,
    "search": BLUE,
    "grid": SKY,
    "confirm": GREEN,
    "diverged": ORANGE,
    "failed": VERMILION,
}
LONGEST_PAUSE = 30.0  # seconds
MOST_NAMED_LANES = 20


def by_kind(trials: list[TrialRecord]) -> list[tuple[str, str, list[TrialRecord]]]:
    """Each kind, its colour and its trials. The kind of a complete trial is its stage."""
    groups: dict[str, list[TrialRecord]] = {kind: [] for kind in KIND_COLOURS}
    for trial in trials:
        groups.setdefault(trial.stage if trial.state == "complete" else trial.state, []).append(
            trial
        )
    return [(kind, KIND_COLOURS.get(kind, PURPLE), own) for kind, own in groups.items() if own]


def timeline(study: Study) -> Exhibit | None:
    trials = without_pauses(study.trials)
    if len(trials) < 2:
        return None
    lane = lanes(trials)
    unit, seconds = ("seconds", 1) if max(t.finished for t in trials) < 300 else ("minutes", 60)
    traces = [
        lying_bars(
            [round((trial.finished - trial.started) / seconds, 3) for trial in own],
            base=[round(trial.started / seconds, 3) for trial in own],
            y=[lane[trial.trial] for trial in own],
            name=plain(kind),
            width=0.7,
            hoverinfo="text",
            hovertext=[_when(trial) for trial in own],
            customdata=[trial.trial for trial in own],
            marker={"color": colour, "line": {"color": PAPER, "width": 0.5}},
        )
        for kind, colour, own in by_kind(trials)
    ]
    count = max(lane.values()) + 1
    names = [str(number + 1) for number in range(count)]
    layout = by_row(names, axis(f"{unit} of running"), barmode="overlay", showlegend=True)
    layout["yaxis"]["showticklabels"] = count <= MOST_NAMED_LANES
    return Exhibit(
        f"Trials over time, at most {count} at once",
        "Each bar is a trial and each gap is idle time; long pauses of the study are shortened.",
        [Chart("timeline", "", traces, layout, min(700, 40 + height_for(count)))],
    )


def lanes(trials: list[TrialRecord]) -> dict[int, int]:
    """A row for each trial, of as few as hold them. The trials are in the order of their starts.

    A row for each worker would grow with every resume, as that starts new processes.
    """
    latest: dict[int, TrialRecord] = {}
    lane = {}
    for trial in trials:
        free = [row for row, last in latest.items() if last.finished <= trial.started]
        own = [row for row in free if latest[row].worker == trial.worker]
        lane[trial.trial] = [*own, *free, len(latest)][0]
        latest[lane[trial.trial]] = trial
    return lane


def _when(trial: TrialRecord) -> str:
    return lines(
        f"trial {trial.trial}: {trial.model}",
        f"{trial.stage}, {trial.state}, {phrases.duration(trial.finished - trial.started)}",
        trial.worker,
    )


def without_pauses(trials: Iterable[TrialRecord]) -> list[TrialRecord]:
    """The trials with their times in seconds from the first start, and long pauses shortened."""
    timed = sorted((t for t in trials if t.finished > t.started > 0), key=lambda t: t.started)
    moved = []
    skipped = busy_until = timed[0].started if timed else 0.0
    for trial in timed:
        skipped += max(0.0, trial.started - busy_until - LONGEST_PAUSE)
        busy_until = max(busy_until, trial.finished)
        times = {"started": trial.started - skipped, "finished": trial.finished - skipped}
        moved.append(trial.model_copy(update=times))
    return moved
