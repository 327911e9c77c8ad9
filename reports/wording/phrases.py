"""How figures and values are written, the same in sentences, tables and figures."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # the console uses this module too, and these are slow to import
    from reports.analysis.intervals import Interval, OverSeeds
    from reports.records import Objective

METRICS: "dict[Objective, str]" = {
    "auc": "AUC",
    "logloss": "Logloss",
    "gauc": "per-user AUC",
    "request_auc": "per-request AUC",
    "mrr": "MRR",
    "ndcg": "nDCG@10",
}
MISSING = "–"
TOO_WIDE = "too noisy to bound"


def exact(value: Any) -> str:
    """A parameter's value as it could be typed into a study file."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def short(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else exact(value)


def settings(params: Mapping[str, Any], space: str = " ") -> str:
    return ", ".join(f"{name}{space}{short(value)}" for name, value in params.items())


def score(value: float | None) -> str:
    return MISSING if value is None else f"{value:z.4f}".replace("-", "−")


def gap(value: float) -> str:
    """A difference or a spread. A small one gets another digit, so as not to read as zero."""
    return f"{value:.5f}" if 5e-6 <= abs(value) < 5e-5 else f"{value:.4f}"


def signed(value: float) -> str:
    digits = gap(abs(value))
    return digits if float(digits) == 0 else ("+" if value > 0 else "−") + digits


def span(interval: "Interval") -> str:
    """The interval of a difference."""
    if interval.is_too_wide:
        return TOO_WIDE
    return f"{signed(interval.low)} to {signed(interval.high)}"


def interval_in_words(ends: str) -> str:
    return ends if ends == TOO_WIDE else f"95% interval {ends}"


def mean_and_sd(figure: "OverSeeds") -> str:
    return score(figure.mean) + ("" if figure.sd is None else f" ± {gap(figure.sd)}")


def plus_minus(interval: "Interval") -> str:
    """The interval of a score, to follow that score. One that was cut off is given by its ends."""
    if interval.is_too_wide:
        return f"({TOO_WIDE})"
    if interval.low in interval.limits or interval.high in interval.limits:
        return f"({score(interval.low)} to {score(interval.high)})"
    return f"± {gap(interval.half_width)}"


def mean_and_interval(mean: float | None, interval: "Interval | None") -> str:
    return score(mean) + (f" {plus_minus(interval)}" if interval else "")


def duration(seconds: float | None) -> str:
    if seconds is None:
        return MISSING
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def milliseconds(value: float) -> str:
    return f"{value:,.1f} ms"


def time_range(least: float, most: float) -> str:
    """An estimated duration, rounded outwards to the digits that it can support."""
    size = most if math.isfinite(most) else least
    unit, seconds, step = (
        ("s", 1, 10) if size <= 90 else ("min", 60, 1) if size <= 6000 else ("h", 3600, 0.5)
    )
    low = step * math.floor(least / seconds / step)
    if math.isinf(most):
        return f"at least {low:g} {unit}" if low > 0 else "an unknown time"
    high = step * max(1, math.ceil(most / seconds / step))
    return f"{low:g} to {high:g} {unit}" if 0 < low < high else f"up to {high:g} {unit}"


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{share:.1%}"


def whole(value: float | None) -> str:
    return MISSING if value is None else f"{value:,.0f}"


def epochs(count: float) -> str:
    return f"{round(count, 2):g}"


def counted(count: float, noun: str) -> str:
    return f"{count:,.12g} {noun}" + ("" if count == 1 else "s")


def weighting(dataset: Mapping[str, Any]) -> str:
    """Completes "Figures are ...". Empty where every row counts once."""
    parts = ["weighted by data.weight"] if dataset.get("weighted") else []
    if rate := dataset.get("negative_rate"):
        parts.append(f"those of the full log, which had {1 / rate:.4g} times as many negatives")
    return " and ".join(parts)


def split_size(dataset: Mapping[str, Any], split: str) -> str:
    """Such as "9,000 rows with 312 positives". Formats 1 and 2 kept no such counts."""
    if not (size := dataset.get("splits", {}).get(split)):
        return ""
    return f"{counted(size['rows'], 'row')} with {counted(size['positives'], 'positive')}"


def new_folder(name: str, suffix: str) -> str:
    """For --out, in characters that no shell takes for its own."""
    plain = re.sub(r"[^\w.+-]+", "-", name).strip(".-")[:60]
    return f"runs/{plain or 'study'}-{suffix}"


def listed(items: Iterable[str], most: int = 4) -> str:
    names = list(items)
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
