"""The tables that only the page shows."""

from collections import defaultdict
from typing import Any

from reports import wording
from reports.exports.listing import Entry, Listing, figure, listing
from reports.exports.results import spread
from reports.findings.finalists import Finalist
from reports.findings.overview import Findings
from reports.findings.search import PruningAudit, RankCorrelation
from reports.inputs import Study, Trial
from reports.ranking import is_number
from reports.tables import parameter_column

MOST_CROSSES = 20
MOST_PARAMETER_COLUMNS = 8  # beyond this, as with many models, most of their cells would be empty


def qualities(confirmed: list[Finalist]) -> Listing:
    return listing(
        "qualities",
        "On the test split. Predicted over observed is ideally 1, the calibration error is small "
        "when near its chance level, and a normalised entropy of 1 only matches the base rate.",
        map(_quality, confirmed),
    )


def _quality(finalist: Finalist) -> dict[str, Entry]:
    row = {"Model": Entry(finalist.name, strong=finalist.is_winner)}
    if calibrated := finalist.calibration:
        row["Predicted/observed"] = figure(calibrated.predicted_over_observed, "{:.3f}".format)
        row["Calibration error"] = figure(calibrated.error)
        row["By chance"] = figure(calibrated.chance_error)
    return row | {
        "Normalised entropy": spread(finalist.test("normalised_entropy")),
        "Per-user AUC": spread(finalist.test("group_auc")),
    }


def crosses(found: Findings) -> list[Listing]:
    """The strongest feature crosses of each model's best finalist, on its best seed."""
    made: dict[str, Listing] = {}
    for finalist in found.confirmed:
        own = finalist.best_run(found.study.objective).crosses
        rows = [
            {
                "Values": Entry(" × ".join(f"{k} = {v}" for k, v in cross.values.items())),
                "Weight": figure(cross.weight, wording.signed),
                "Training rows": figure(cross.rows, wording.whole),
            }
            for cross in sorted(own, key=lambda cross: -abs(cross.weight))[:MOST_CROSSES]
        ]
        if rows and finalist.model not in made:
            caption = (
                f"The strongest crosses of {finalist.name}. A weight is added to the log odds of "
                "the rows that have those values."
            )
            made[finalist.model] = listing(f"crosses-{len(made)}", caption, rows)
    return list(made.values())


def savings(audits: list[PruningAudit]) -> Listing:
    rows = (
        {
            "Model": Entry(audit.model),
            "Trials pruned": figure(audit.pruned, wording.whole),
            "Epochs run": figure(audit.epochs_run, wording.whole),
            "Epochs saved": figure(audit.epochs_saved, wording.whole),
            "At most": figure(audit.epochs_saved_at_most, wording.whole),
        }
        for audit in audits
    )
    caption = "The saving assumes that pruned trials would have run as long as the complete ones."
    if any(audit.epochs_saved_at_most is not None for audit in audits):
        caption += " At most, they would have run to max_epochs."
    return listing("savings", caption, rows)


def rungs(audits: list[PruningAudit]) -> Listing:
    rows = (
        {
            "Model": Entry(audit.model),
            "Rung (epoch)": figure(rung.epochs, "{:g}".format),
            "Reached it": figure(rung.reached, wording.whole),
            "Pruned before the next": figure(rung.pruned, wording.whole),
            "Correlation, survivors": _rank_correlation(rung.survivors),
            "Correlation, audited": _rank_correlation(rung.audited),
        }
        for audit in audits
        for rung in audit.rungs
    )
    caption = (
        "How well the ranking at a rung predicted the final one (Spearman; 1 is perfect). The "
        "survivors' correlation is biased, as it can't show a slow starter that was pruned. That "
        "of the audited trials, a random share that is never pruned (search.asha.audit), is not."
    )
    return listing("rungs", caption, rows)


def _rank_correlation(seen: RankCorrelation) -> Entry:
    if not seen.trials:
        return Entry(wording.MISSING)
    value = "too few" if seen.correlation is None else f"{seen.correlation:.2f}".replace("-", "−")
    return Entry(f"{value} (n = {seen.trials})", seen.correlation)


def trials(study: Study) -> Listing:
    names = {name for model in study.searched for name in study.open_parameters(model)}
    rows = (
        _outcome(trial) | _settings(study.varied(trial), len(names) <= MOST_PARAMETER_COLUMNS)
        for trial in study.trials
    )
    caption = "Click a heading to sort. trials.csv has the fixed parameters too."
    return listing("trials", caption, rows)


def _outcome(trial: Trial) -> dict[str, Entry]:
    best, test = trial.best, trial.test
    return {
        "Trial": figure(trial.trial, str),
        "Stage": Entry(trial.stage),
        "Model": Entry(trial.model),
        "Seed": figure(trial.seed, str),
        "State": Entry(trial.state),
        "Epochs": figure(trial.epochs, "{:.4g}".format),
        "Seconds": figure(trial.seconds, "{:.1f}".format),
        "Val. AUC": figure(best.auc if best else None),
        "Val. Logloss": figure(best.logloss if best else None),
        "Test AUC": figure(test.auc if test else None),
        "Test Logloss": figure(test.logloss if test else None),
    }


def _settings(params: dict[str, Any], own_columns: bool) -> dict[str, Entry]:
    if not own_columns:
        return {"Settings": Entry(wording.settings(params) or wording.MISSING)}
    return {
        parameter_column(name): Entry(wording.short(value), value if is_number(value) else None)
        for name, value in params.items()
    }


def errors(study: Study) -> dict[str, list[Trial]]:
    """Groups failed and diverged trials by their error, as a broken model repeats one error."""
    lost = defaultdict(list)
    for trial in study.trials:
        if trial.state in ("failed", "diverged"):
            unsaid = "The loss was no longer finite." if trial.state == "diverged" else "Unknown."
            lost[trial.error or unsaid].append(trial)
    return lost


def dataset(study: Study) -> dict[str, str]:
    fields = study.dataset.get("fields", {})
    known = {
        "rows": wording.whole(study.dataset.get("rows")),
        "positives": wording.whole(study.dataset.get("positives")),
        "fields": ", ".join(f"{name} ({size:,})" for name, size in fields.items()),
        "fingerprint": study.dataset.get("fingerprint", ""),
        "scored on test": wording.counted(study.configurations_scored_on_test, "configuration"),
    }
    return {name: text for name, text in known.items() if text not in ("", wording.MISSING)}
