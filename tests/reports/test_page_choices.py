"""The theme, and what survives a reload."""

import html
from dataclasses import replace

import pytest

from reports.outputs import render
from tests.reports import studies
from tests.reports.browser import plot, table

LIGHT, DARK = "rgb(255, 255, 255)", "rgb(20, 24, 30)"


@pytest.fixture(scope="module")
def shown(show):
    return show(render(studies.lone_study())["report.html"])


def backgrounds(shown):
    """Of the page, and of every chart."""
    shown.wait_until_drawn()
    return set(
        shown.page.locator("body, .plot:visible .main-svg:first-child").evaluate_all(
            "all => all.map(one => getComputedStyle(one).backgroundColor)"
        )
    )


def test_the_theme_follows_the_system_until_the_reader_chooses(page, shown):
    assert backgrounds(shown) == {LIGHT}
    page.emulate_media(color_scheme="dark")
    page.evaluate("new Promise(requestAnimationFrame)")
    assert backgrounds(shown) == {DARK}
    page.get_by_label("Theme").select_option("light")
    assert backgrounds(shown) == {LIGHT}


def test_paper_is_white_in_the_dark_theme(page, shown):
    page.get_by_label("Theme").select_option("dark")
    assert backgrounds(shown) == {DARK}
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    assert backgrounds(shown) == {LIGHT}
    page.emulate_media(media="screen")
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert backgrounds(shown) == {DARK}


def test_choices_and_place_survive_a_reload_of_a_page_that_has_grown(show, full, files):
    shown = show(files["report.html"], drawn=False)
    page = shown.page
    page.get_by_role("link", name="Leaderboard").click()
    page.get_by_label("Theme").select_option("dark")
    page.locator("summary", has_text="dcap").click()
    page.locator("summary", has_text="fm").click()
    page.locator("#table-trials").get_by_role("button", name="Val. AUC").click()
    page.get_by_label("Look inside").select_option("fm")
    page.locator("#table-trials").get_by_label("Filter by Model").select_option("dcap")
    page.get_by_label("Filter by layers").fill("<4")
    page.locator("#table-trials tbody button:visible").first.click()
    page.get_by_label("Curve of").select_option("Logloss")
    page.locator("#scroll-trials").evaluate("box => box.scrollTop = 200")
    plot(page, "timeline").evaluate("plot => plot.scrollIntoView()")

    def state():
        return {
            "theme": page.get_by_label("Theme").input_value(),
            "paper": page.evaluate("getComputedStyle(document.body).backgroundColor"),
            "open": page.locator(".model[open] > summary").all_text_contents(),
            "learnt": page.locator("#winner h4:visible").all_text_contents(),
            "picked": page.locator("#picked h3:visible").all_text_contents(),
            "curves": page.locator(".model .plot:visible").last.get_attribute("data-chart"),
            "rows": table(page, "trials"),
            "table": page.locator("#scroll-trials").evaluate("box => box.scrollTop"),
            "place": round(plot(page, "timeline").bounding_box()["y"]),
        }

    before = state()
    assert (before["paper"], before["open"], before["table"]) == (DARK, ["fm"], 200)
    assert (len(before["picked"]), before["curves"]) == (1, "curves_logloss/fm")
    assert "of fm" in before["learnt"][0]
    grown = replace(full, notes=["A note that moves the rest of the page down."] * 9)
    shown.report.write_text(render(grown)["report.html"], encoding="utf-8")
    page.reload()
    assert page.locator(".notes li").count() == 9
    plot(page, "timeline").locator(".main-svg").first.wait_for()
    assert state() == before | {"place": pytest.approx(before["place"], abs=1)}
    assert shown.complaints == []
    page.close()


def test_back_returns_to_the_place_also_after_a_reload(page):
    page.get_by_role("link", name="Leaderboard").click()
    page.reload()
    page.wait_for_function("() => history.scrollRestoration === 'auto'")
    place = page.evaluate("scrollY")
    page.get_by_role("link", name="How to repeat it").click()
    assert page.evaluate("scrollY") > place + 500
    page.go_back()
    page.wait_for_function("(place) => Math.abs(scrollY - place) < 2", arg=place)


def test_the_page_works_in_a_sandboxed_frame_without_storage(show, shown):
    source = html.escape(shown.report.read_text(encoding="utf-8"))
    outer = show(
        f'<iframe sandbox="allow-scripts" width=900 height=700 srcdoc="{source}"></iframe>'
    )
    inner = outer.page.frame_locator("iframe")
    inner.locator("#table-trials tbody button").press("Enter")
    inner.locator("#picked .plot.drawn").wait_for()
    assert outer.complaints == []
    outer.page.close()
