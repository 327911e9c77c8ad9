"""Sorting, filtering and copying tables, and how they and the maps fare on a phone and on paper."""

import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from reports.analysis.runs import compare
from reports.exports.runs import run_tables
from reports.outputs import render
from reports.page.document import template
from tests.programs import require
from tests.reports import studies
from tests.reports.browser import hover, plot, table
from tests.reports.test_page_questions import SPOILT_LABELS
from tests.reports.test_runs import run

SEED = 2_148_532_231
FIELDS = [f"a_long_column_name_{number}" for number in range(12)]


@pytest.fixture(scope="module")
def shown(show):
    """Of eight models, and so of 28 pairs. The winner attends to twelve fields."""
    made = studies.full_study(1, studies.EVERY_MODEL[:8], 3)
    attention = np.random.default_rng(0).dirichlet(np.ones(12), size=(1, 4, 12)).tolist()
    trials = [t.model_copy(update={"attention": t.attention and attention}) for t in made.trials]
    trials[0] = trials[0].model_copy(update={"seed": SEED})
    trials[1] = trials[1].model_copy(update={"seed": SEED + 1, "best": studies.curve([0.82436])[0]})
    dataset = made.dataset | {"fields": dict.fromkeys(FIELDS, 9)}
    return show(render(replace(made, trials=trials, dataset=dataset))["report.html"], width=360)


@pytest.mark.parametrize(
    ("column", "wanted", "trials"),
    [
        ("Val. AUC", ">=0.8244", ["1"]),
        ("Val. AUC", "≥ .8244", ["1"]),
        ("Val. AUC", ">0.8244", []),
        ("Seed", f"={SEED}", ["0"]),
        ("Seed", f">{SEED:,}", ["1"]),
    ],
)
def test_a_filter_takes_a_number_as_it_is_shown(page, column, wanted, trials):
    page.locator("#table-trials").get_by_label(f"Filter by {column}").fill(wanted)
    assert [row["Trial"] for row in table(page, "trials")] == trials
    page.locator("#trials .clear").click()


def test_all_pairs_can_be_filtered_by_either_model(page):
    page.locator("summary", has_text="All 28 pairs").click()
    page.get_by_label("Filter by Pair").fill("fm")
    pairs = [row["Pair"].split(" vs ") for row in table(page, "pairs")]
    assert len(pairs) == 7 and all("fm" in pair for pair in pairs)
    page.get_by_label("Filter by Pair").fill("fm dca")
    (pair,) = table(page, "pairs")
    (same,) = (row for row in table(page, "against_reference") if row["Against"] == "fm")
    assert list(pair.values())[1:] == list(same.values())[1:]


@pytest.mark.parametrize(
    ("column", "order"), [("Test AUC", "descending"), ("Test Logloss", "ascending")]
)
def test_the_caption_and_the_copies_follow_the_sort(page, column, order):
    section = page.locator("#leaderboard")
    for is_best_first in (True, False):
        section.get_by_role("button", name=column).click()
        names = [row["Model"] for row in table(page, "leaderboard")]
        assert (names[0] == "dcap") == is_best_first
        latex, markdown = section.locator(".sources pre").all_text_contents()
        assert re.findall(r"^\| \**(\w+)", markdown, re.MULTILINE)[1:] == names
        for body in re.findall(r"midrule\n(.*?)\\bottomrule", latex, re.DOTALL):
            body = body.replace("\\textbf{", "").replace("\\_", "_")
            assert re.findall(r"^\w+", body, re.MULTILINE) == names
        for text in (section.locator(".caption").text_content(), latex, markdown):
            assert "Ranked by" not in text
            assert (f"Sorted by {column}, {order}. " in text) == is_best_first


def test_on_a_phone_each_rival_stays_in_view_and_the_heat_map_is_whole(page):
    page.locator("#scroll-against_reference").evaluate("box => box.scrollLeft = box.scrollWidth")
    pinned = page.locator("#table-against_reference td:first-child")
    assert sorted(pinned.all_text_contents()) == sorted(studies.EVERY_MODEL[1:8])
    assert pinned.first.bounding_box()["x"] == pytest.approx(16, abs=1)
    box = plot(page, "grid_auc").bounding_box()
    assert box["x"] + box["width"] <= 360 - 16


def test_the_attention_of_twelve_fields_is_legible_and_names_each_pair(page):
    chart = plot(page, "attention/1")
    assert chart.evaluate_all(SPOILT_LABELS) == []
    chart.locator(".xy .hm image").evaluate(
        "cells => cells.scrollIntoView({ block: 'center', inline: 'center' })"
    )
    label = hover(page, chart.locator(".xy .hm image"))
    expect(label).to_have_text(
        re.compile(rf"^{FIELDS[0][:-1]}[56] → {FIELDS[0][:-1]}[56]: 0\.\d+$")
    )


def test_no_sheet_but_the_last_is_half_blank(show, files, tmp_path):
    require(pdftoppm="poppler-utils")
    page = show(files["report.html"]).page
    page.pdf(path=tmp_path / "report.pdf", format="A4", prefer_css_page_size=True)
    page.close()
    subprocess.run(
        ["pdftoppm", "-gray", "-r", "20", "report.pdf", "sheet"], cwd=tmp_path, check=True
    )
    *sheets, _ = sorted(tmp_path.glob("sheet*"))
    assert len(sheets) > 5
    for sheet in sheets:
        _, size, _, pixels = sheet.read_bytes().split(b"\n", 3)
        lines = np.frombuffer(pixels, np.uint8).reshape(-1, int(size.split()[0]))
        assert np.flatnonzero((lines < 250).any(axis=1)).max() > 0.55 * len(lines), sheet.name


def test_on_paper_what_differs_stays_legible(show):
    runs = [run(f"run-{number}", seeds=(1,)) for number in range(4)]
    for number, each in enumerate(runs):
        each.settings["models"] = list(studies.EVERY_MODEL[number:])
    compared = compare(runs)
    page = show(template("runs.html").render(compared=compared, tables=run_tables(compared))).page
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": 900})
    settings = page.locator("#table-settings")
    assert settings.evaluate("table => parseFloat(getComputedStyle(table).fontSize)") >= 9
    assert settings.bounding_box()["width"] <= 680
    page.close()
