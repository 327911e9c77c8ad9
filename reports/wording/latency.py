"""What a limit on latency cost."""

from reports.analysis.latency import limit_cost, timed_results
from reports.inputs import Study
from reports.wording.phrases import METRICS, counted, gap, listed


def limit_sentence(study: Study) -> str:
    if (cost := limit_cost(study)) is None:
        times = [each.latency_ms for each in timed_results(study) if each.kind == "finalist"]
        if (limit := study.latency_limit_ms) and times and min(times) > limit:
            return f"No finalist is within the limit of {limit:g} ms, so none of them is saved."
        return ""
    said = [
        f"The saved model ranks {counted(study.timed_rows, 'candidate')} in "
        f"{cost.saved.latency_ms:.1f} ms, within the limit of {study.latency_limit_ms:g} ms."
    ]
    if better := cost.better:
        said.append(
            f"The limit cost {gap(cost.score)} in validation {METRICS[study.objective]}, by which "
            f"{better.name} leads in {better.latency_ms:.1f} ms."
        )
    else:
        said.append("No slower finalist or blend validated better.")
    if study.too_slow:
        said.append(
            f"The search left {counted(study.too_slow, 'configuration')} untrained as too slow, "
            "and what they would score is not known."
        )
    if cut := sorted({each.model for each in study.trials if each.cut_by_limit_ms}):
        said.append(f"The trees of {listed(cut)} were cut down to the limit.")
    return " ".join(said)
