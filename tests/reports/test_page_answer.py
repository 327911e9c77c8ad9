"""The opening, the exported tables and the comparison of runs, in the browser."""

import json
import re
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from reports.analysis.findings import findings
from reports.analysis.runs import compare
from reports.exports.runs import run_tables
from reports.outputs import render
from reports.page.document import template
from reports.wording import phrases
from reports.wording.answer import answer
from tests.reports import studies
from tests.reports.browser import overflow, plot, table
from tests.reports.test_runs import run


def text(locator):
    return [" ".join(each.split()) for each in locator.all_text_contents()]


@pytest.fixture(scope="module")
def written(full):
    """Of a study with a saved blend whose rate is off, two devices, and weighted rows."""
    trials = [t.model_copy(update={"device": "H100" if t.seed % 2 else "CPU"}) for t in full.trials]
    dataset = full.dataset | {"weighted": True, "negative_rate": 0.1}
    study = replace(full, trials=trials, dataset=dataset, needs=["logs/day=*/*.csv", "net.py"])
    return render(studies.blended(study, studies.evaluation(0.0, 0, shift=0.8)))


@pytest.fixture(scope="module")
def shown(show, written):
    return show(written["report.html"], width=390, drawn=False)


def test_the_opening_recommends_the_saved_blend_and_says_why(page, written):
    summary = json.loads(written["summary.json"])
    *axes, recommendation = summary["answer"][:3]
    assert text(page.locator(".axes p")) == axes
    assert text(page.locator(".answer p, .next > :first-child")) == summary["answer"][3:]
    assert recommendation.startswith("Use the blend (dcap 75%, wide_deep 25%), which has a test")
    assert text(page.locator(".recommendation h3, .settings span")) == [
        "blend",
        "dcap 75%",
        "wide_deep 25%",
    ]
    assert text(page.locator(".tiles dd"))[0].startswith(
        f"{summary['saved_model']['test_auc']:.4f}"
    )
    assert summary["answer"][3].startswith("model/ holds the blend: on validation it beats")
    assert text(page.locator("#table-leaderboard td:first-child b")) == ["blend"]
    assert overflow(page) <= 0


def test_every_mark_agrees_with_the_recommendation_or_says_how_it_differs(show, full, files):
    shown, own = show(files["report.html"]), findings(full).winner.params
    page = shown.page
    assert text(page.locator(".settings span"))[:2] == [
        f"{k} {own[k]}" for k in ("layers", "heads")
    ]
    assert own["layers"] > 1  # while the grid favours 1, and finds that heads don't matter
    assert (
        text(page.locator(".axes small"))[0]
        == f"Recommended: {own['layers']}, though the grid favours 1."
    )
    assert text(page.locator(".axes small"))[1].startswith(f"Recommended: {own['heads']}")
    assert [row["Recommended"] for row in table(page, "axes")] == [
        str(own["layers"]),
        str(own["heads"]),
    ]
    cell = 5 * studies.LAYERS.index(own["layers"]) + studies.HEADS.index(own["heads"])
    for chart in (plot(page, "grid_auc"), plot(page, "grid_logloss")):
        frame, label = (
            chart.locator(s).nth(n).bounding_box()
            for s, n in ((".shapelayer path", 0), (".textpoint", cell))
        )
        assert 0 < label["x"] - frame["x"] < frame["width"]
        assert 0 < label["y"] - frame["y"] < frame["height"]
        assert re.fullmatch(r"[\d.]+", "".join(chart.locator(".textpoint").all_text_contents()))
    page.close()


@pytest.mark.parametrize("limit", [5.0, 2.0])
def test_the_recommendation_gives_its_latency_and_keeps_to_the_limit(show, limit):
    lone = studies.lone_study()
    timed = [lone.trials[0].model_copy(update={"latency_ms": 3.14})]
    made = render(replace(lone, trials=timed, latency_limit_ms=limit))
    page = show(made["report.html"], drawn=False).page
    assert table(page, "leaderboard")[0]["Latency"] == "3.1 ms"
    assert json.loads(made["summary.json"])["best"]["latency_ms"] == 3.14
    if limit > 3.14:
        assert text(page.locator(".tiles dd"))[-1].startswith("3.1 msto rank 500 candidates")
    else:
        assert page.locator(".recommendation").count() == 0
        assert text(page.locator(".answer p")) == [
            "Nothing is recommended: no finalist ranks within 2 ms."
        ]
    page.close()


def test_a_new_leader_does_not_hide_the_result_of_the_last(full):
    new = next(t for t in full.of_stage("search", "dcap") if t.configuration != full.winner)
    extended = replace(full, finalists={"dcap": [new.configuration]}, winner=new.configuration)
    earlier = phrases.mean_and_sd(findings(full).winner.test("auc"))
    assert f"with a test AUC of {earlier}." in " ".join(answer(findings(extended)))


def test_the_opening_warns_of_the_rate_and_says_how_rows_count(page):
    assert "Set calibrate: true" in text(page.locator(".warnings li"))[0]
    assert "weighted by data.weight and those of the full log" in text(page.locator(".byline"))[0]


def test_the_blend_has_a_row_and_an_interval(page):
    blend, *finalists = table(page, "leaderboard")
    assert (blend["Model"], blend["Rows scored/s"], blend["Device"]) == ("blend", "90,000", "CPU")
    assert {row["Device"] for row in finalists} == {"CPU"}
    assert text(page.locator("#table-leaderboard small"))[0] == "dcap 75%, wide_deep 25%"
    (pair,) = table(page, "blend")
    assert pair["Against"] == "dcap"


def test_the_page_and_the_exports_give_the_same_digits(page, written):
    exported = MarkdownIt().enable("table").render(written["tables.md"])
    rows = [re.findall(r"<td.*?>(?:<strong>)?(.*?)<", row) for row in exported.split("<tr>")]
    for name in ("leaderboard", "blend", "against_reference", "pairs", "axes"):
        shown = [list(row.values()) for row in table(page, name)]
        assert shown
        for row in shown:
            assert row in [each[: len(row)] for each in rows]
            assert all(n in written["tables.tex"] for n in re.findall(r"[\d.,]{4,}", " ".join(row)))


def test_how_to_repeat_it_names_the_paths_and_the_fingerprint(page):
    first, check, _ = text(page.locator("#repeat > p"))
    assert "in a folder that holds logs/day=*/*.csv and net.py, and run" in first
    assert check.endswith("prints the fingerprint 9f2c41d7.")


def test_a_comparison_of_runs_says_which_pairs_have_an_interval(show):
    name = '<img src=x onerror="window.ran=1">'
    compared = compare([run("a"), run(name, blur=1.5), run("c", rows=1)])
    html = template("runs.html").render(compared=compared, tables=run_tables(compared))
    shown = show(html, width=390)
    page = shown.page
    best, winners, unpaired, _ = text(page.locator(".answer p"))
    assert best.startswith("a is the best run of those that share its rows")
    (pair,) = table(page, "pairs")
    assert (pair["Pair"], pair["The first is"]) == (f"a vs {name}", "better")
    assert re.findall(r"[+−][\d.]+", winners) == re.findall(r"[+−][\d.]+", pair["Test AUC"]) != []
    assert unpaired.startswith("a and c can't be compared")
    assert [row["Run"] for row in table(page, "runs")] == ["a", name, "c"]
    assert [row["Pair"] for row in table(page, "unpaired")] == ["a vs c", f"{name} vs c"]
    assert table(page, "settings")[0][name] == "1.5"
    assert page.locator("img").count() == 0
    assert overflow(page) <= 0
    assert shown.complaints == []
    page.close()
