"""The benchmark's figures, and the table of them that the manual gives.

python -m benchmarks.own_tables.figures
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logit
from scipy.stats import norm

from benchmarks.own_tables.tables import LABEL
from reports.analysis.bootstrap import evaluate

FIGURES = Path(__file__).parents[2] / "docs/results/peers.json"
STUDY = "study"
SIDES = (STUDY, "catboost", "autogluon", "catboost+past", "autogluon+past")
NAMES = {
    "criteo": "Criteo sample",
    "avazu": "Avazu sample",
    "frappe": "Frappe",
    "movielens": "MovieLens-100K",
    "ebnerd": "EB-NeRD",
}
_HEADER = """\
| data | CPU minutes | saved model | CatBoost with Optuna | AutoGluon | our lead on the better |
|---|---|---|---|---|---|"""


def figures_of(folder: Path) -> dict[str, dict]:
    """Of each side that has ended. All get the same resamples of the test rows, or requests."""
    test, found, resampled = pd.read_parquet(folder / "test.parquet"), {}, {}
    requests = test.request.to_numpy() if "request" in test else None
    for side in (each for each in SIDES if (folder / f"{each}.json").exists()):
        logits = logit(np.load(folder / f"{side}.npy").astype(float).clip(1e-12, 1 - 1e-12))
        scored = evaluate(test[LABEL], logits, None, requests=requests, seed=0)
        resampled[side] = np.array(scored.auc_replicates)
        own = json.loads((folder / f"{side}.json").read_text())
        own |= {"auc": scored.auc, "logloss": scored.logloss}
        if requests is not None:
            own["request_auc"] = scored.request_auc
        if side != STUDY:
            own["error_of_lead"] = float(np.std(resampled[STUDY] - resampled[side], ddof=1))
        found[side] = {k: round(v, 6) if isinstance(v, float) else v for k, v in own.items()}
    return found


def as_table(figures: dict[str, dict]) -> str:
    """Test AUCs, and the lead's 95% interval."""
    lines = [_HEADER]
    for name, sides in figures.items():
        for suffix, note in (("", ""), ("+past", ", peers with our past")):
            ours, peers = sides[STUDY], [sides.get(each + suffix) for each in SIDES[1:3]]
            if best := max(filter(None, peers), key=lambda each: each["auc"], default=None):
                lead = f"{ours['auc'] - best['auc']:+.4f}".replace("-", "−")
                cells = [
                    NAMES.get(name, name) + note,
                    f"{ours['cpu_seconds'] / 60:.1f}",
                    *(f"{each['auc']:.4f}" if each else "not run" for each in (ours, *peers)),
                    f"{lead} ± {norm.ppf(0.975) * best['error_of_lead']:.4f}",
                ]
                lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(as_table(json.loads(FIGURES.read_text())))
