"""The winner without `data.past`, from a log to the report."""

import numpy as np
import pandas as pd
import pytest

import study
from tests.study.studies import records_of, tiny


def news(rows=6000):
    """Each article is shown for a while and never again, so only its past says how good it is."""
    random = np.random.default_rng(0)
    article = np.arange(rows) // 30
    return pd.DataFrame(
        {
            "article": [f"a{n}" for n in article],
            "device": random.choice(["phone", "tablet"], rows),
            "at": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(rows), "min"),
            "click": (random.random(rows) < random.choice([0.1, 0.7], rows)[article]).astype(int),
        }
    )


@pytest.mark.parametrize("model", ["lr", "lightgbm"])
def test_the_report_says_what_the_past_was_worth(tmp_path, model):
    past = {"keys": ["article"], "delay": "1m", "history": {"of": "article", "per": "device"}}
    data = {"kind": "table", "label": "click", "time": "at", "past": past}
    own = {"training": {"learning_rate": 0.1, "max_epochs": 20 if model == "lightgbm" else 6}}
    space = tiny({model: own}, data=data, confirm={"seeds": 3}, ensemble=True)
    result = study.run_study(space, data=news(), out=tmp_path, in_process=True, quiet=True)

    trials = result.trials.set_index(["stage", "seed"]).test_auc
    found = result.summary["past"]
    gaps = trials["confirm"] - trials["ablation"]
    assert len(gaps) == 3 and gaps.min() > 0.15 and found["outcome"] == "better"
    assert found["test_auc"]["difference"] == pytest.approx(gaps.mean())
    assert list(found["importance"]) == ["past(article)", "history(article)"]
    assert found["sentence"] in result.summary["answer"]
    assert "What the past was worth" in result.report.read_text()
    assert result.summary["best"]["test_auc"]["mean"] == pytest.approx(trials["confirm"].mean())
    assert not any(r.weights_sha256 for r in records_of(tmp_path) if r.stage == "ablation")

    again = study.run_study(space, data=news(), out=tmp_path, in_process=True, quiet=True)
    assert len(again.trials) == len(result.trials)
