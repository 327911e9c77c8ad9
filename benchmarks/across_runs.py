"""Paired differences on the test split, between the winners of labels in different run folders.

    python -m benchmarks.across_runs RUN:LABEL RUN:LABEL ...

The runs must share their data and their seeds. The intervals hold for all the pairs at once.
"""

import sys

from benchmarks.timing import Table
from reports import wording
from reports.findings.comparisons import Comparison, comparisons
from reports.findings.finalists import finalists
from study import load_run


def compare(names: list[str]) -> list[Comparison]:
    chosen, fingerprints = [], set()
    for name in names:
        folder, label = name.rsplit(":", 1)
        study = load_run(folder)._study
        chosen.append(next(each for each in finalists(study) if each.model == label))
        fingerprints.add(study.dataset["fingerprint"])
    if len(fingerprints) != 1:
        raise SystemExit("Give runs on the same data.")
    return comparisons(study, chosen)


if __name__ == "__main__":
    table = Table("first − second", "test AUC", "95% interval", "outcome")
    for pair in compare(sys.argv[1:]):
        auc = pair.differences["auc"]
        names = f"{pair.first.name} − {pair.second.name}"
        table.row(names, wording.signed(auc.estimate), wording.span(auc), pair.outcome)
