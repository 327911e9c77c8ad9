"""Questioning the page: picking trials, filtering them, and looking inside each finalist."""

import re

import pytest
from playwright.sync_api import expect

from reports.outputs import render
from tests.reports import awkward
from tests.reports.browser import click, overflow, plot, table

# Each text of a chart's axes that is cut off by its edge, or that lies on its neighbour.
SPOILT_LABELS = """(plots) => plots.flatMap((plot) => {
  const box = (element) => element.getBoundingClientRect();
  const frame = box(plot.querySelector(".main-svg"));
  const outside = ({ left, right, top, bottom }) =>
    Math.max(frame.left - left, right - frame.right, frame.top - top, bottom - frame.bottom) > 2;
  const meet = (a, b) =>
    a.right > b.left && b.right > a.left && a.bottom > b.top && b.bottom > a.top;
  const texts = (selector) => [...plot.querySelectorAll(selector)].filter((t) => box(t).width);
  const upright = texts("[class$=tick] > text")
    .filter((text) => !/rotate\\((?!0,|90,)/.test(text.getAttribute("transform")));
  return [
    ...texts(".xtitle, .ytitle, [class$=tick] > text").filter((text) => outside(box(text))),
    ...upright.filter((a) => upright.some((b) => a !== b && meet(box(a), box(b)))),
  ].map((text) => `${plot.dataset.chart}: ${text.textContent}`);
})"""


@pytest.fixture(scope="module")
def shown(show):
    return show(render(awkward.awkward_study())["report.html"])


@pytest.fixture
def panel(page):
    yield page.locator("#picked")
    page.keyboard.press("Escape")


def pick(page, number):
    page.locator("#table-trials").get_by_role("button", name=str(number), exact=True).click()


def picked_chart(shown):
    shown.wait_until_drawn()
    return shown.page.locator("#picked .plot").evaluate(
        """({ data, layout }) => ({
          range: layout.yaxis.range,
          ...Object.fromEntries(data.map(({ name, x, y }) => [name, { x, y }])),
        })"""
    )


def numbers(page):
    return [int(row["Trial"]) for row in table(page, "trials")]


def test_a_row_shows_its_settings_its_curve_and_why_it_ended(page, shown, panel):
    pick(page, awkward.PRUNED)
    assert panel.locator("h3").text_content() == "Trial 7: dcap search, pruned, seed 0"
    assert panel.locator(".ending").text_content() == awkward.CUT
    assert "Best at epoch 2, with validation per-user AUC 0.8000" in panel.text_content()
    assert panel.locator(".own").inner_text().replace("\n", " ") == "layers 2 heads 4 decay 8.4e-05"
    assert "patience" in panel.locator(".fixed dt").all_text_contents()
    chart = picked_chart(shown)
    assert chart["trial 7"] == {"x": [1, 2], "y": [0.79, 0.8]}
    assert chart["its best"] == {"x": [2], "y": [0.8]}
    assert chart["others"]["y"]

    panel.get_by_label("Curve of").select_option("Logloss")
    assert picked_chart(shown)["trial 7"]["y"] == [0.54, 0.53]
    assert plot(page, "curves_logloss/trees").is_visible()
    panel.get_by_label("Curve of").select_option("per-user AUC")


def test_a_diverged_trial_shows_its_whole_curve(page, shown, panel):
    page.get_by_role("button", name=f"Show trial {awkward.DIVERGED}").click()
    chart = picked_chart(shown)
    assert chart["trial 8"]["y"] == [0.8, 0.6]
    assert 0.55 < chart["range"][0] < 0.6
    assert chart["off the scale"]["x"] == [2, 3]  # the ruined trial is at 0.6, 0.55 and 0.5
    assert "diverged after epoch 2" in panel.locator(".ending").text_content()


def test_a_failed_trial_shows_its_traceback_as_text(page, panel):
    pick(page, awkward.FAILED)
    assert panel.locator("pre").text_content() == awkward.TRACEBACK
    assert panel.locator("pre").is_visible()
    assert panel.locator("figure").is_hidden()
    assert page.locator("img").count() == 0


def test_trees_count_trees(page, shown, panel):
    pick(page, awkward.TREES)
    assert "266 trees without a better score ran out at tree 1,500" in panel.text_content()
    assert picked_chart(shown)["its best"]["x"] == [1234]


@pytest.mark.parametrize(
    ("chart", "marks", "number"),
    [
        ("slice/dcap/layers", ".xy .trace:last-child .point", awkward.RUINED),
        ("slice/dcap/heads", ".xy2 .point", awkward.FAILED),
        ("curves/dcap", ".trace:last-child .point", awkward.RUINED),
        ("timeline", ".trace:last-child .point", awkward.FAILED),
        ("grid_gauc", ".textpoint:nth-child(8)", awkward.DIVERGED),
    ],
)
def test_a_mark_in_a_chart_picks_its_trial(page, shown, panel, chart, marks, number):
    plot(page, chart).evaluate("plot => plot.closest('details')?.setAttribute('open', '')")
    shown.wait_until_drawn()
    click(page, plot(page, chart).locator(marks).last)
    expect(panel.locator("h3")).to_contain_text(f"Trial {number}:")


def test_a_grid_cell_leads_to_each_of_its_trials(page, panel):
    click(page, plot(page, "grid_gauc").locator(".textpoint").nth(5))
    expect(panel.locator(".relatives button")).to_have_text(["7: 0.8000", "5: 0.7950"])
    panel.get_by_role("button", name="5: 0.7950").click()
    assert panel.locator("h3").text_content().startswith("Trial 5:")


def test_the_keyboard_walks_through_the_filtered_trials(page, panel):
    page.get_by_label("Filter by layers").fill("3")
    page.locator(".filters :is(input, select):visible").last.focus()
    for key in ("Tab", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert panel.locator("h3").text_content().startswith(f"Trial {awkward.DIVERGED}:")
    for key in ("Tab", "Tab", "Enter", "Escape"):  # to the panel's button for the next trial
        page.keyboard.press(key)
    assert panel.is_hidden()
    assert page.locator(":focus").text_content() == str(awkward.FAILED)
    page.get_by_role("button", name="Clear the filters").click()


def test_each_parameter_filters_the_trials(page):
    everything = numbers(page)
    page.get_by_label("Filter by Stage").select_option("search")
    page.get_by_label("Filter by heads").fill(">1 <=2")
    assert numbers(page) == [1, 4, 8]
    page.get_by_label("Filter by Val. AUC").fill(">= .812")
    assert numbers(page) == [4]
    assert page.locator(".tally output").text_content() == "1 of 26 rows pass the filters."
    assert page.get_by_label("Filter by Test AUC").is_hidden()  # as it is empty in those rows
    page.get_by_label("Filter by heads").fill("many")
    assert {2, 4} < set(numbers(page))
    assert page.locator(".tally output").text_content().startswith("“many” is ignored")
    page.get_by_role("button", name="Clear the filters").click()
    assert numbers(page) == everything


def test_each_finalist_and_the_blend_can_be_looked_inside(page, shown):
    titles = page.locator("#winner h4:visible")
    assert titles.all_text_contents() == [
        "Calibration of trees (its best seed)",
        "Columns that trees relies on",
    ]
    page.get_by_label("Look inside").select_option("dcap")
    shown.wait_until_drawn()
    assert titles.last.text_content() == "Attention between fields in dcap"
    assert plot(page, "attention/1").locator(".hm image").count() == 2
    page.get_by_label("Look inside").select_option("blend")
    shown.wait_until_drawn()
    assert titles.all_text_contents() == ["Calibration of the blend"]
    assert plot(page, "reliability/blend").locator(".errorbar").count() == 10
    assert table(page, "qualities")[-1]["Model"] == "blend"
    assert plot(page, "test_gauc").locator(".ytick").first.text_content() == "blend"


def sizes(marks, side):
    return marks.evaluate_all("(all, side) => all.map(m => m.getBoundingClientRect()[side])", side)


def test_outliers_leave_the_differences_readable(page):
    chart = plot(page, "difference_auc")
    bars = sizes(chart.locator(".xerror"), "width")
    widths = dict(zip(chart.locator(".ytick").all_text_contents(), bars, strict=True))
    assert min(widths["dcap"], widths["steady"]) > 40
    _, arrows, stray = chart.locator(".trace").all()
    assert arrows.locator(".point").count() > 0
    assert stray.text_content() == f"{float(stray.text_content()):.4f}" > "0.1"


def test_the_heat_map_marks_the_pruned_and_the_ruined(page):
    labels = plot(page, "grid_gauc").locator(".textpoint").all_text_contents()
    assert [label.split("1 trial")[0].split("2 trials")[0] for label in labels[4:7]] == [
        "0.8140",
        "0.8000†",
        "▼0.6000",
    ]
    ticks = plot(page, "grid_gauc").locator(".colorbar text").all_text_contents()
    assert min(float(tick) for tick in ticks if tick) > 0.8


def test_calibration_bars_reach_beyond_their_dots(page):
    page.get_by_label("Look inside").select_option("trees")
    chart = plot(page, "reliability")
    bars, dots = (sizes(chart.locator(marks), "height") for marks in (".yerror", ".point"))
    assert min(bars) > 3 * max(dots) > 0


def test_the_timeline_has_a_row_for_each_core(page):
    assert plot(page, "timeline").locator(".ytick").all_text_contents() == ["1", "2"]


def test_the_fields_sizes_say_what_they_count(page):
    assert "occupation (22); each size includes the id for unknown" in page.inner_text("#repeat")


def test_copy_says_whether_it_worked(page):
    block = page.locator("#repeat .code").first
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    block.get_by_role("button").click()
    expect(block.get_by_role("button")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == block.locator("pre").text_content()

    page.evaluate("void (navigator.clipboard.writeText = () => Promise.reject())")
    block.get_by_role("button").click()
    expect(block.get_by_role("button")).to_have_text(re.compile("copy the selection"))
    assert page.evaluate("String(getSelection())") == block.locator("pre").text_content()


def test_on_paper_tables_fit_and_no_word_breaks(page):
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": 900})
    broken = page.locator("header, table:visible").evaluate_all(
        """(parts) => parts.flatMap((part) => {
          const texts = document.createTreeWalker(part, NodeFilter.SHOW_TEXT), found = [];
          for (let text; (text = texts.nextNode()); ) {
            for (const { 0: word, index } of text.data.matchAll(/\\w+/g)) {
              const range = new Range();
              range.setStart(text, index);
              range.setEnd(text, index + word.length);
              if (range.getClientRects().length > 1) found.push(word);
            }
          }
          return part.getBoundingClientRect().right > innerWidth ? [part.id] : found;
        })"""
    )
    # Chromium repeats a table's headings on each sheet, but leaves out any button that has a box.
    assert page.locator("th button").first.evaluate("own => own.getClientRects().length") == 0
    page.emulate_media(media="screen")
    page.set_viewport_size({"width": 1280, "height": 900})
    assert broken == []


@pytest.mark.parametrize("width", [1280, 360])
def test_no_tick_overprints_and_no_title_is_cut(page, shown, width):
    page.locator(".model", has_text="dcap").evaluate("fold => fold.open = true")
    shown.wait_until_drawn()
    page.set_viewport_size({"width": width, "height": 700})
    page.wait_for_function(
        """() => [...document.querySelectorAll(".plot.drawn")].every((plot) =>
          !plot.checkVisibility() ||
          Math.abs(plot.clientWidth - plot.querySelector(".main-svg").clientWidth) < 2)"""
    )
    ticks = plot(page, "slice/dcap/decay").locator(".xtick").all_text_contents()
    assert ticks == ["1e-05", "2e-05", "5e-05", "0.0001"]
    assert page.locator(".plot.drawn:visible").evaluate_all(SPOILT_LABELS) == []


def test_on_a_phone_the_leaderboard_keeps_its_names_as_it_scrolls(page, panel):
    page.set_viewport_size({"width": 360, "height": 700})
    scrolled = page.locator("#scroll-leaderboard").evaluate(
        "box => (box.scrollLeft = box.scrollWidth, box.scrollLeft)"
    )
    assert scrolled > 100
    assert page.locator("#table-leaderboard td").first.bounding_box()["x"] == pytest.approx(
        16, abs=1
    )
    pick(page, awkward.FAILED)
    assert overflow(page) <= 0
