"""The opening, the exported tables and the comparison of runs, in the browser."""

import json
import re
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from reports.analysis.runs import compare
from reports.exports.runs import run_tables
from reports.outputs import render
from reports.page.document import template
from tests.reports import studies
from tests.reports.browser import overflow, table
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


def test_the_opening_gives_the_winner_the_runner_up_and_the_lead(page, written):
    summary = json.loads(written["summary.json"])
    assert text(page.locator(".axes p, .answer p")) == summary["answer"]
    tiles = dict(zip(text(page.locator(".tiles dt")), text(page.locator(".tiles dd")), strict=True))
    gap = summary["lead"]["test_auc"]
    interval = f"95% interval {gap['low']:+.4f} to {gap['high']:+.4f}"
    assert tiles["Lead"] == f"{gap['difference']:+.4f}over wide_deep; {interval}"
    assert "The runner-up is wide_deep." in summary["answer"][3]
    assert tiles["Winner"].startswith("dcap") and tiles["Saved model"].startswith("blend")
    assert overflow(page) <= 0


def test_the_opening_warns_of_the_rate_and_says_how_rows_count(page):
    assert "Set calibrate: true" in text(page.locator(".warnings li"))[0]
    assert "weighted by data.weight and those of the full log" in text(page.locator(".byline"))[0]


def test_the_blend_has_a_row_and_an_interval(page):
    *finalists, blend = table(page, "leaderboard")
    assert (blend["Model"], blend["Rows scored/s"], blend["Device"]) == ("blend", "90,000", "CPU")
    assert {row["Device"] for row in finalists} == {"CPU"}
    assert text(page.locator("#table-leaderboard small"))[-1] == "dcap 75%, wide_deep 25%; saved"
    (pair,) = table(page, "blend")
    assert (pair["First"], pair["Second"]) == ("blend", "dcap")


def test_the_page_and_the_exports_give_the_same_digits(page, written):
    exported = MarkdownIt().enable("table").render(written["tables.md"])
    rows = [re.findall(r"<td.*?>(?:<strong>)?(.*?)<", row) for row in exported.split("<tr>")]
    latex = re.sub(r"\\textbf\{(.*?)\}", r"\1", written["tables.tex"])
    latex = latex.replace("$\\pm$", "±").replace("$-$", "−").replace("--", "–").replace("\\_", "_")
    for name in ("leaderboard", "blend", "against_reference", "pairs", "axes"):
        shown = [list(row.values()) for row in table(page, name)]
        assert shown
        for row in shown:
            assert row in rows
            assert " & ".join(row) in latex


def test_how_to_repeat_it_names_the_paths_and_the_fingerprint(page):
    first, check = text(page.locator("#repeat > p"))
    assert "in a folder that holds logs/day=*/*.csv and net.py, and run" in first
    assert check.endswith("prints the fingerprint 9f2c41d7.")


def test_a_comparison_of_runs_says_which_pairs_have_an_interval(show):
    name = '<img src=x onerror="window.ran=1">'
    compared = compare([run("a"), run(name, blur=1.5), run("c", rows=1)])
    html = template("runs.html").render(compared=compared, tables=run_tables(compared))
    shown = show(html, width=390)
    page = shown.page
    winners, saved, unpaired, _ = text(page.locator(".answer p"))
    assert winners.endswith("a real difference.") and saved.startswith("The saved model of a")
    assert unpaired.startswith("a and c can't be compared")
    assert [row["Run"] for row in table(page, "runs")] == ["a", name, "c"]
    assert [(row["First"], row["Second"]) for row in table(page, "winners")] == [("a", name)]
    assert [row["Second"] for row in table(page, "unpaired")] == ["c", "c"]
    assert table(page, "settings")[0][name] == "1.5"
    assert page.locator("img").count() == 0
    assert overflow(page) <= 0
    assert shown.complaints == []
    page.close()
