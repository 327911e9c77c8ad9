import csv
import io
import json
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import expect

from reports.outputs import render
from tests.reports import studies
from tests.reports.browser import hover, overflow, plot, table

MARKUP = '</script><img src=x onerror="window.ran=1"><a href="x">%{y} $x$ &amp; {{7*7}}'
MARKS = ".cartesianlayer :is(.point, .js-line, .hm image)"


def records(text):
    return list(csv.DictReader(io.StringIO(text)))


def rounded(text):
    return f"{float(text):.4f}" if text else "–"


def sections(page):
    return page.locator("section").evaluate_all("all => all.map(one => one.id)")


def test_every_figure_is_drawn_and_says_how_to_read_it(page):
    marks = page.locator(".plot:visible").evaluate_all(
        "(plots, marks) => plots.map(plot => plot.querySelectorAll(marks).length)", MARKS
    )
    assert len(marks) > 20
    assert min(marks) > 0
    assert page.locator("figcaption:not(:empty)").count() == page.locator("figure").count()


def test_a_folded_model_is_drawn_when_it_is_opened(page, shown):
    assert plot(page, "curves/fm").locator(MARKS).count() == 0
    page.locator("summary", has_text="fm").click()
    shown.wait_until_drawn()
    assert plot(page, "curves/fm").locator(".cartesianlayer .js-line").count() == 15 + 3


def test_the_contents_lead_to_every_section(page):
    links = page.locator("nav a").evaluate_all("links => links.map(link => link.hash.slice(1))")
    assert links == ["answer", *sections(page)]
    assert links[:3] == ["answer", "leaderboard", "grid"]


def test_the_trials_equal_the_csv(page, files):
    shown = {row["Trial"]: row for row in table(page, "trials")}
    written = records(files["trials.csv"])
    assert len(shown) == len(written)
    for row in written:
        own = shown[row["trial"]]
        assert (own["State"], own["heads"]) == (row["state"], row["heads"])
        assert own["Val. AUC"] == rounded(row["val_auc"])
        assert own["Val. Logloss"] == rounded(row["val_logloss"])
        assert own["Test AUC"] == rounded(row["test_auc"])


def test_the_leaderboard_equals_the_csv(page, files):
    for own, row in zip(table(page, "leaderboard"), records(files["leaderboard.csv"]), strict=True):
        assert own["Model"] == row["name"]
        assert own["Test AUC"] == f"{rounded(row['test_auc'])} ± {rounded(row['test_auc_sd'])}"
        assert own["Test Logloss"].startswith(rounded(row["test_logloss"]))


@pytest.mark.parametrize("name", ["grid_auc", "grid_logloss"])
def test_the_heat_maps_equal_the_csv(page, files, name):
    labels = plot(page, name).locator(".textpoint").all_text_contents()
    written = [rounded(v) for row in records(files[f"{name}.csv"]) for v in list(row.values())[1:]]
    assert [label[:6] for label in labels] == written


def test_hovering_names_the_cell(page, files):
    label = hover(page, plot(page, "grid_auc").locator(".textpoint").nth(7))
    expect(label).to_contain_text("layers 2, heads 4")
    assert rounded(records(files["grid_auc.csv"])[1]["4"]) in label.text_content()


def test_hovering_names_the_trial(page, full):
    first = next(trial for trial in full.trials if trial.state == "pruned")
    label = hover(page, plot(page, "timeline").locator(".point").first)
    expect(label).to_contain_text(f"trial {first.trial}: dcap")


def test_a_heading_sorts_the_best_to_the_top_with_blanks_last(page, files):
    figures = sorted(rounded(row["val_auc"]) for row in records(files["trials.csv"]))[:-1]
    for expected in (figures[::-1], figures):
        page.locator("#table-trials").get_by_role("button", name="Val. AUC").click()
        assert [row["Val. AUC"] for row in table(page, "trials")] == [*expected, "–"]
    page.locator("#table-trials").get_by_role("button", name="heads").click()
    assert list(dict.fromkeys(int(row["heads"]) for row in table(page, "trials"))) == studies.HEADS


def test_a_figure_saves_as_svg_with_its_study_its_key_and_vector_cells(page, files):
    with page.expect_download() as download:
        page.locator(".chart", has=plot(page, "grid_auc")).get_by_role("button").click()
    assert download.value.suggested_filename == "movielens_grid_auc.svg"
    picture = ElementTree.parse(download.value.path()).getroot()
    assert picture.tag.endswith("svg")
    text = " ".join(picture.itertext())
    assert rounded(records(files["grid_auc.csv"])[0]["1"]) in text
    assert text.startswith("movielens Validation figures of dcap by layers and heads: AUC (higher")
    assert text.endswith("The frame is at the recommended values.")
    assert not picture.findall(".//{*}image")
    fills = [cell.get("fill") for cell in picture.findall(".//{*}g[@class='hm']/{*}rect")]
    reds = np.reshape([int(fill[4:].split(",")[0]) for fill in fills], (5, 5))
    assert (reds[0] < reds[-1]).all()  # the top row is the best, and so the bluest


def test_errors_and_crosses_are_listed(page):
    assert page.locator(".error pre").text_content() == "RuntimeError: out of memory"
    assert table(page, "crosses-0")[0]["Values"] == "age = 25 × movie = Fargo (1996)"


def test_a_running_study_fits_paper_and_a_phone(show):
    shown = show(render(studies.running_study())["report.html"])
    page, curves = shown.page, plot(shown.page, "curves/dcap").locator(".main-svg").first
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": 900})
    assert 600 < curves.bounding_box()["width"] <= 680

    page.emulate_media(media="screen")
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    page.set_viewport_size({"width": 360, "height": 700})
    expect(curves).to_have_attribute("width", "328")
    assert overflow(page) <= 0
    assert shown.complaints == []
    page.close()


def test_the_page_opens_with_the_verdict_on_each_axis(show):
    aucs = np.random.default_rng(0).normal(0.81, 0.0002, (5, 5, 1))
    aucs[0] -= 0.003
    aucs[3, 3] = np.nan
    decisions = ["The search ended after 14 trials."]
    files = render(studies.grid_study(aucs, max_seeds=4, decisions=decisions))
    summary, shown = json.loads(files["summary.json"]), show(files["report.html"], 390, drawn=False)
    page, axes = shown.page, summary["grid"]["axes"]
    assert [" ".join(text.split()) for text in page.locator(".axes h3").all_text_contents()] == [
        "layers differs with exceptions",
        "heads equivalent with exceptions",
    ]
    assert page.locator(".axes p").all_text_contents() == summary["answer"][:2]
    assert page.locator(".decisions li").all_text_contents() == summary["decisions"] == decisions
    assert decisions[0] not in page.locator(".warnings").text_content()
    for row in table(page, "axes"):
        own = axes[row["Axis"]]
        assert row["95% interval"] == f"{own['low']:.4f} to {own['high']:.4f}"
    assert overflow(page) <= 0
    assert shown.complaints == []
    page.close()


def test_the_comparisons_lead_with_the_winner_and_fold_the_other_pairs(page):
    rivals = table(page, "against_reference")
    assert [row["Against"] for row in rivals] == ["wide_deep", "fm"]
    assert page.locator("#table-against_reference").is_visible()
    assert len(table(page, "pairs")) == 3
    assert page.locator("#table-pairs").is_hidden()


def test_a_study_without_trials_opens(show):
    shown = show(render(studies.study())["report.html"])
    assert "No trial has finished yet." in shown.page.locator(".answer").text_content()
    assert shown.complaints == []
    shown.page.close()


def test_markup_in_a_name_stays_text(show):
    shown = show(render(studies.named_study(MARKUP))["report.html"], width=390)
    page = shown.page
    assert page.locator("h1").text_content() == MARKUP
    page.locator("#table-against_reference th").nth(1).click()  # its heading holds the name
    assert page.locator("#differences .sources pre").last.text_content().startswith("Sorted by \\<")
    assert table(page, "trials")[0][MARKUP] == MARKUP
    grid = page.locator('[data-chart="grid_auc"]')
    assert grid.locator(".ytitle").text_content() == f"{MARKUP[:17]}…{MARKUP[-16:]}"
    label = hover(page, grid.locator(".textpoint").first)
    expect(label).to_contain_text(f"{MARKUP} {MARKUP}")
    page.locator("#table-trials tbody button").first.click()
    assert page.locator("#picked .own > *").all_text_contents()[:2] == [MARKUP, MARKUP]
    page.locator("#table-trials").get_by_label(f"Filter by {MARKUP}").select_option(MARKUP)
    assert {row[MARKUP] for row in table(page, "trials")} == {MARKUP}
    assert page.locator("img, main a").count() == 0
    assert page.evaluate("window.ran") is None
    assert overflow(page) <= 0
    assert shown.complaints == []
    page.close()
