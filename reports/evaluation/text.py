"""An evaluation in words: its printed text, and the sentences and tables that its page shares."""

from collections.abc import Callable, Iterator

from reports.analysis.histogram import TOP_SHARES
from reports.analysis.streamed import FEWEST_PER_CLASS, Measured, StreamedEstimate
from reports.evaluation.findings import RATE_TOLERANCE, Check, Evaluated
from reports.exports.listing import Entry, Listing, figure, listing
from reports.records import Objective
from reports.wording import phrases

FIGURES: dict[str, str] = {
    "auc": "AUC",
    "logloss": "Logloss",
    "rate_ratio": "Predicted ÷ observed",
    "gauc": "Per-user AUC",
    "request_auc": "Per-request AUC",
    **{key: phrases.METRICS[key] for key in ("mrr", "ndcg")},
    "average_precision": "Average precision",
    **{key: f"Positives in the top {share:.0%}" for key, share in TOP_SHARES.items()},
}
EMPTY_SEGMENT = "(empty)"
_ASCII = str.maketrans("−–÷", "--/")  # for a log file in any encoding


def written(estimate: StreamedEstimate, key: str, scorer: str = "model") -> tuple[str, str]:
    """A figure, and its interval or else an empty text."""
    write: Callable[[float], str] = phrases.signed if scorer == "difference" else phrases.score
    if key == "rate_ratio" or key in TOP_SHARES:
        form = "+" * (scorer == "difference") + (".1%" if key in TOP_SHARES else ".3f")
        write = f"{{:{form}}}".format
    if estimate.low is None or estimate.high is None:
        return write(estimate.value), ""
    return write(estimate.value), f"{write(estimate.low)} to {write(estimate.high)}"


def _inline(estimate: StreamedEstimate, key: str, scorer: str = "model") -> str:
    value, interval = written(estimate, key, scorer)
    return f"{value} ({interval})" if interval else value


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def byline(found: Evaluated) -> str:
    overall = found.overall
    parts = [phrases.counted(overall.rows, "row"), phrases.counted(overall.positives, "positive")]
    if found.weight:
        parts.append(f"weighted by {found.weight!r}")
    if found.negative_rate != 1:
        parts.append(f"each negative counted {1 / found.negative_rate:.4g} times")
    return ", ".join([*parts, f"a positive rate of {percent(overall.rate or 0)}"])


def _headline(found: Evaluated) -> list[Objective]:
    """The figures that the sentences compare and that every segment shows."""
    keys: list[Objective] = ["auc", "logloss"]
    keys += ["request_auc"] if "request_auc" in found.overall.figures["model"] else []
    return list(dict.fromkeys([*keys, found.check.figure if found.check else "auc"]))


def _checked(found: Evaluated, check: Check) -> str:
    figures, name = found.overall.figures, phrases.METRICS[check.figure]
    worse = f"worse by more than the margin of {check.margin:g} and by more than chance"
    if check.passed and found.verdict(check.figure) is None:
        return f"The check against {found.against!r} shows nothing, since the rows are too few."
    if check.passed:
        return (
            f"The model passes the check against {found.against!r}: its {name} is not {worse}, and "
            "its rate is not clearly further off."
        )
    reasons = [f"its {name} is {worse}"] * check.is_worse
    if check.rate_is_further_off:
        new, old = (figures[scorer]["rate_ratio"].value for scorer in ("model", "baseline"))
        reasons.append(
            f"its rate is further off by more than {RATE_TOLERANCE:.0%} and by more than chance "
            f"({new:.3f} times the observed rate, against {old:.3f})"
        )
    return f"The model fails the check against {found.against!r}: {', and '.join(reasons)}."


def sentences(found: Evaluated) -> Iterator[str]:
    figures = found.overall.figures
    if found.check:
        yield _checked(found, found.check)
    auc, logloss = (_inline(figures["model"][key], key) for key in ("auc", "logloss"))
    yield f"The model has an AUC of {auc} and a Logloss of {logloss}."
    differences, rival = figures.get("difference", {}), found.baseline or found.against
    for key in (each for each in _headline(found) if each in differences):
        name, gap = phrases.METRICS[key], _inline(differences[key], key, "difference")
        if (verdict := found.verdict(key)) is None:
            yield f"Its {name} is {gap} from the baseline's, on too few rows to judge."
        else:
            link = "of" if verdict == "within chance" else "than"
            yield f"Its {name} is {verdict} {link} that of {rival!r}: {gap}."

    ratio = figures["model"]["rate_ratio"]
    size = "more than chance explains" if ratio.excludes(1) else "within chance"
    yield f"It predicts {ratio.value:.3f} times the observed rate" + (
        "." if ratio.low is None else f", and the gap is {size}."
    )

    if len(judged := found.is_behind_by_segment()) > 1:
        behind = [repr(name or EMPTY_SEGMENT) for name, is_behind in judged.items() if is_behind]
        among = f"of the {len(judged):,} segments that have an interval"
        yield (
            f"Its AUC is clearly below the baseline's in {len(behind)} {among}, allowing for "
            f"their number: {phrases.listed(behind)}."
            if behind
            else f"In none {among} is its AUC clearly below the baseline's, allowing for their "
            "number."
        )


def overall_table(found: Evaluated) -> Listing:
    figures = found.overall.figures
    independent = (
        f"They allow for the likeness of rows with the same {found.unit}."
        if found.overall.by_unit
        else "They take the rows as independent."
    )
    return listing(
        "overall",
        f"In brackets are 95% intervals. {independent}"
        + " The difference is the model's figure minus the baseline's, on the same rows."
        * ("difference" in figures)
        + f" The baseline is {found.against!r}." * bool(found.against),
        (
            {"Figure": Entry(name)}
            | {
                scorer.capitalize(): Entry(_inline(own[key], key, scorer), own[key].value)
                for scorer, own in figures.items()
                if key in own
            }
            for key, name in FIGURES.items()
            if key in figures["model"]
        ),
    )


def segment_table(found: Evaluated) -> Listing:
    def row(name: str, measured: Measured) -> dict[str, Entry]:
        entries = {
            "Segment": Entry(name or EMPTY_SEGMENT),
            "Rows": figure(measured.rows, phrases.whole),
            "Positive rate": figure(measured.rate, percent),
        }
        for key in [*_headline(found), "rate_ratio"]:
            headers = {"model": FIGURES[key], "difference": f"{FIGURES[key]} − baseline"}
            for scorer, header in [*headers.items()][: 1 if key == "rate_ratio" else 2]:
                entries[header] = Entry(phrases.MISSING)
                if estimate := measured.figures.get(scorer, {}).get(key):
                    value, interval = written(estimate, key, scorer)
                    entries[header] = Entry(value, estimate.value, note=interval)
        return entries

    return listing(
        "segments",
        f"The model's figures for each value of {found.by!r}, with 95% intervals below them where "
        f"a segment has {FEWEST_PER_CLASS} rows of each class.",
        (row(name, measured) for name, measured in found.segments.items()),
    )


def unknown_table(found: Evaluated) -> Listing:
    return listing(
        "unknown",
        "The share of each field's values that are missing, or that the model has not learnt.",
        (
            {
                "Field": Entry(each.field),
                "Unknown": figure(each.share, percent),
                "In validation": figure(each.in_validation, percent),
            }
            for each in sorted(found.unknown, key=lambda each: -each.share)
        ),
    )


def as_text(found: Evaluated) -> str:
    lines = [f"{found.model} on {found.input}", byline(found), "", *sentences(found)]
    return printed(lines, [overall_table(found), segment_table(found), unknown_table(found)])


def printed(lines: list[str], tables: list[Listing]) -> str:
    for table in tables:
        if table.rows:
            lines += ["", *_aligned(table), table.caption]
    return "\n".join(map(_printable, lines)).translate(_ASCII)


def _aligned(table: Listing) -> Iterator[str]:
    rows = [table.headers]
    for entries in table.rows:
        rows.append([_printable(entry.text) for entry in entries])
        if any(notes := [entry.note for entry in entries]):
            rows.append(notes)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = [">" if numeric else "<" for numeric in table.numeric]
    for row in rows:
        cells = zip(row, sides, widths, strict=True)
        yield "  ".join(f"{text:{side}{width}}" for text, side, width in cells).rstrip()


def _printable(text: str) -> str:
    """Keeps a line break or a terminal's escape code in a value from taking effect."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
