"""What a backtest found: as sentences, a table, JSON and a page."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from reports.analysis.streamed import Measured
from reports.evaluation import text
from reports.evaluation.findings import flat
from reports.exports.listing import Entry, Listing, figure, listing
from reports.wording import phrases

SCORERS = {"model": "refitted after each period", "baseline": "never refitted"}


@dataclass(frozen=True)
class Backtested:
    model: str
    study: str
    first_rows: int  # those that the first model was trained on
    periods: dict[str, Measured]  # by their starts. The baseline is the first model
    warnings: list[str]

    @property
    def keys(self) -> list[str]:
        shown = "auc", "request_auc", "logloss", "rate_ratio"
        own = [each.figures["model"] for each in self.periods.values()]
        return [key for key in shown if all(key in each for each in own)]

    def values(self, scorer: str, key: str) -> list[float]:
        return [each.figures[scorer][key].value for each in self.periods.values()]

    def summary(self) -> dict[str, Any]:
        periods = [{"start": start} | flat(each) for start, each in self.periods.items()]
        return vars(self) | {"periods": periods}

    @property
    def title(self) -> str:
        return f"{self.study}: {self.model} over {phrases.counted(len(self.periods), 'period')}"

    @property
    def byline(self) -> str:
        return (
            f"The first model learnt the {self.first_rows:,} rows before these periods. Its "
            "settings are the study's, which may have been chosen on rows of these periods."
        )

    def sentences(self) -> Iterator[str]:
        aucs, ratios = self.values("model", "auc"), self.values("model", "rate_ratio")
        yield (
            f"The AUC runs from {phrases.score(min(aucs))} to {phrases.score(max(aucs))}, with a "
            f"mean of {phrases.score(fmean(aucs))}."
        )
        off = sum(m.figures["model"]["rate_ratio"].excludes(1) for m in self.periods.values())
        yield (
            f"The model predicts {min(ratios):.3f} to {max(ratios):.3f} times the observed rate. "
            f"The gap is more than chance explains in {phrases.counted(off, 'period')}."
        )
        if gains := self.values("difference", "auc")[1:]:
            yield (
                "After the first period, refitting changes the AUC by "
                f"{phrases.signed(fmean(gains))} on average, and raises it in "
                f"{sum(each > 0 for each in gains)} of "
                f"{phrases.counted(len(gains), 'period')}."
            )

    def table(self) -> Listing:
        def row(start: str, measured: Measured) -> dict[str, Entry]:
            entries = {
                "From": Entry(start),
                "Rows": figure(measured.rows, phrases.whole),
                "Positive rate": figure(measured.rate, text.percent),
            }
            columns = [(text.FIGURES[key], "model", key) for key in self.keys]
            for header, scorer, key in [*columns, ("AUC gained by refits", "difference", "auc")]:
                estimate = measured.figures[scorer][key]
                value, interval = text.written(estimate, key, scorer)
                entries[header] = Entry(value, estimate.value, note=interval)
            return entries

        return listing(
            "periods",
            "Each period is scored by a model that has learnt only from earlier rows, and is then "
            "learnt by a warm refit. Below each figure is its 95% interval.",
            (row(start, measured) for start, measured in self.periods.items()),
        )

    def as_text(self) -> str:
        return text.printed([self.title, self.byline, "", *self.sentences()], [self.table()])
