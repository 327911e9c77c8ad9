"""What the page says of the study itself, as against its results."""

from reports import wording
from reports.findings.finalists import configurations_scored_on_test
from reports.inputs import Study


def byline(study: Study) -> list[str]:
    rows, seconds = study.dataset.get("rows"), sum(trial.seconds for trial in study.trials)
    parts = [
        wording.counted(rows, "row") if rows else "",
        wording.counted(len(study.searched), "model"),
        wording.counted(len(study.trials), "trial"),
        f"{wording.duration(seconds)} of training" if seconds else "",
    ]
    return [part for part in parts if part]


def data(study: Study) -> dict[str, str]:
    fields = study.dataset.get("fields", {})
    known = {
        "rows": wording.whole(study.dataset.get("rows")),
        "positives": wording.whole(study.dataset.get("positives")),
        "fields": ", ".join(f"{name} ({size:,})" for name, size in fields.items()),
        "fingerprint": study.dataset.get("fingerprint", ""),
        "scored on test": wording.counted(configurations_scored_on_test(study), "configuration"),
    }
    return {name: text for name, text in known.items() if text not in ("", wording.MISSING)}
