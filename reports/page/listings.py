"""The tables that only the page shows."""

import re
from collections import defaultdict
from typing import Any

from reports.analysis.comparisons import Blended
from reports.analysis.finalists import Finalist
from reports.analysis.findings import Findings
from reports.analysis.ranking import is_number
from reports.analysis.search import PruningAudit, RankCorrelation
from reports.exports.listing import Entry, Listing, figure, listing
from reports.exports.results import spread
from reports.inputs import Study
from reports.records import TrialRecord, direction
from reports.tables import parameter_column
from reports.wording import phrases

SPLITS = ("train", "validation", "test")
MOST_CROSSES = 20
CELL_PADDING = 2  # characters


def qualities(found: Findings) -> Listing:
    models: list[Finalist | Blended] = [*found.confirmed, *filter(None, [found.blend])]
    return listing(
        "qualities",
        "On the test split. Predicted over observed is ideally 1, the calibration error is small "
        "when near its chance level, and a normalised entropy of 1 only matches the base rate.",
        [_quality(each, each is found.recommended) for each in models],
    )


def _quality(finalist: Finalist | Blended, strong: bool) -> dict[str, Entry]:
    row = {"Model": Entry(finalist.name, strong=strong)}
    if calibrated := finalist.calibration:
        row["Predicted/observed"] = figure(calibrated.predicted_over_observed, "{:.3f}".format)
        row["Calibration error"] = figure(calibrated.error)
        row["By chance"] = figure(calibrated.chance_error)
    return row | {
        "Normalised entropy": spread(finalist.test("normalised_entropy")),
        "Per-user AUC": spread(finalist.test("group_auc")),
        "Per-request AUC": spread(finalist.test("request_auc")),
        **{phrases.METRICS[name]: spread(finalist.test(name)) for name in ("mrr", "ndcg")},
    }


def attending(found: Findings) -> list[str]:
    return [f.name for f in found.confirmed if f.best_run(found.study.objective).attention]


def crosses(found: Findings) -> dict[str, Listing]:
    """The strongest feature crosses of each finalist that has any, on its best seed."""
    made: dict[str, Listing] = {}
    for finalist in found.confirmed:
        own = finalist.best_run(found.study.objective).crosses
        rows = [
            {
                "Values": Entry(" × ".join(f"{k} = {v}" for k, v in cross.values.items())),
                "Weight": figure(cross.weight, phrases.signed),
                "Training rows": figure(cross.rows, phrases.whole),
            }
            for cross in sorted(own, key=lambda cross: -abs(cross.weight))[:MOST_CROSSES]
        ]
        if rows:
            caption = "A weight is added to the log odds of the rows that have those values."
            made[finalist.name] = listing(f"crosses-{len(made)}", caption, rows)
    return made


def rungs(audits: list[PruningAudit]) -> Listing:
    has_several = sum(bool(audit.rungs) for audit in audits) > 1
    rows = (
        {
            "Pruned at": Entry(
                f"{audit.unit} {phrases.epochs(rung.epochs)}" + f" of {audit.model}" * has_several
            ),
            "Trials that got there": figure(rung.reached, phrases.whole),
            "Pruned trials": Entry(" ".join(map(str, rung.pruned)), trials=tuple(rung.pruned)),
            "Correlation, survivors": _rank_correlation(rung.survivors),
            "Correlation, audited": _rank_correlation(rung.audited),
        }
        for audit in audits
        for rung in audit.rungs
    )
    caption = (
        "A correlation says how well the ranking at that point predicted the final one (Spearman; "
        "1 is perfect). The survivors can't show a slow starter that was pruned, but the random "
        "trials that search.asha.audit exempts from pruning can."
    )
    return listing("rungs", caption, rows)


def _rank_correlation(seen: RankCorrelation) -> Entry:
    if not seen.trials:
        return Entry(phrases.MISSING)
    value = "too few" if seen.correlation is None else f"{seen.correlation:.2f}".replace("-", "−")
    return Entry(f"{value} (n = {seen.trials})", seen.correlation)


def trials(study: Study) -> Listing:
    names = _differing(study)
    caption = (
        f"{phrases.counted(len(study.trials), 'trial')}. Click a row to see its trial, or a "
        "heading to sort. A number's filter takes a value, or bounds such as >2 <=8. Parameters "
        "that never vary have no column."
    )
    if any(trial.unit == "tree" for trial in study.trials):
        caption += " For boosted trees, an epoch is one tree."
    return listing("trials", caption, (_row(study, trial, names) for trial in study.trials))


def _differing(study: Study) -> list[str]:
    """The parameters that the study chose, and then any others that differ between trials."""
    values: dict[str, list[Any]] = defaultdict(list)
    for trial in study.trials:
        for name, value in trial.params.items():
            values[name].append(value)
    chosen = [name for model in study.searched for name in study.open_parameters(model)]
    others = [name for name, own in values.items() if own.count(own[0]) < len(own)]
    return list(dict.fromkeys(chosen + others))


def _row(study: Study, trial: TrialRecord, parameters: list[str]) -> dict[str, Entry]:
    row = {
        "Trial": figure(trial.trial, str),
        "Stage": Entry(trial.stage),
        "Model": Entry(trial.model),
        "Seed": figure(trial.seed, str),
        "State": Entry(trial.state),
        "Epochs": figure(trial.epochs, phrases.epochs),
        "Seconds": figure(trial.seconds, "{:.1f}".format),
    }
    for split, scores in (("Val.", trial.best), ("Test", trial.test)):
        for metric in study.metrics:
            row[f"{split} {phrases.METRICS[metric]}"] = figure(getattr(scores, metric, None))
    for name in parameters:
        if name in trial.params:
            value = trial.params[name]
            header = f"params.{name}" if name in row else parameter_column(name)
            row[header] = Entry(phrases.short(value), value if is_number(value) else None)
    return row


def width(table: Listing) -> int:
    """The characters across it if all but its numbers wrap, by which print scales its font."""
    total = 0
    for column, (header, is_numeric) in enumerate(zip(table.headers, table.numeric, strict=True)):
        texts = [row[column].text for row in table.rows]
        words = texts if is_numeric else " ".join(texts).split()
        total += CELL_PADDING + max(map(len, [*words, *re.split("[ _]", header)]))
    return total


def higher_is_better(header: str) -> bool:
    scores = (label for metric, label in phrases.METRICS.items() if direction(metric) > 0)
    return header.endswith((*scores, "/s"))


def errors(study: Study) -> dict[str, list[TrialRecord]]:
    """Groups failed and diverged trials by their error, as a broken model repeats one error."""
    lost = defaultdict(list)
    for trial in study.trials:
        if trial.state in ("failed", "diverged"):
            unsaid = "The loss was no longer finite." if trial.state == "diverged" else "Unknown."
            lost[trial.error or unsaid].append(trial)
    return lost


def dataset(study: Study) -> dict[str, str]:
    fields = study.dataset.get("fields", {})
    sizes = ", ".join(f"{name} ({size:,})" for name, size in fields.items())
    known = {
        "rows": phrases.whole(study.dataset.get("rows")),
        "positives": phrases.whole(study.dataset.get("positives")),
        **{split: phrases.split_size(study.dataset, split) for split in SPLITS},
        "copies left out": phrases.whole(study.dataset.get("copies")),
        "fields": sizes and f"{sizes}; each size includes the id for unknown values",
        "fingerprint": study.dataset.get("fingerprint", ""),
        "scored on test": phrases.counted(study.configurations_scored_on_test, "configuration"),
    }
    return {name: text for name, text in known.items() if text not in ("", phrases.MISSING)}
