"""The panel of an unfinished study, in a browser whose clock the tests move."""

import time

import pytest
from playwright.sync_api import expect

from reports.outputs import render
from reports.page.status import opening_page, read_status_script, status_script
from reports.status import SCRIPT, Begun, Status
from tests.reports.browser import PATIENCE
from tests.reports.studies import lone_study, study

NOON = 1_800_014_400.0  # 15 January 2027, UTC
TRIAL = Begun(trial=7, stage="search", name="fm", curve=[(1, 0.7), (2, 0.75)], best=0.75)


def running(**changes):
    values = {"at": time.time(), "metric": "AUC", "begun": [TRIAL], "seconds_left": 720} | changes
    return Status(is_running=True, done={"search": 3}, planned={"search": 9}, **values)


class Watched:
    """An open page, and the folder that a study would write to."""

    def __init__(self, show, html, status=None):
        blank = show("", drawn=False)
        self.page, self.report, self.loads = blank.page, blank.report, 0
        self.script = self.report.with_name(SCRIPT)
        self.write(self.report, html)
        if status:
            self.beat(status)
        self.page.clock.install()
        self.page.on("load", lambda page: setattr(self, "loads", self.loads + 1))
        self.page.reload()
        self.panel = self.page.locator("#status")

    def write(self, path, text):
        scratch = path.with_suffix(".new")
        scratch.write_text(text, encoding="utf-8")
        scratch.replace(path)

    def beat(self, status):
        self.write(self.script, status_script(status))

    def comes_to_say(self, text):
        expect(self.page.locator("body")).to_contain_text(
            text, use_inner_text=True, timeout=PATIENCE
        )

    def passes(self, seconds):
        """Jumps ahead, and waits until the page has looked at the script once more."""
        self.page.evaluate("""() => {
            const show = showStatus;
            window.looked = false;
            window.showStatus = (news) => { show(news); window.looked = true; };
        }""")
        self.page.clock.fast_forward(1000 * seconds)
        self.page.wait_for_function("() => window.looked")

    @property
    def state(self):
        return self.panel.get_attribute("data-state")


@pytest.fixture
def watch(show):
    opened = []

    def watched(status, html=None, beating=True):
        opened.append(Watched(show, html or opening_page("tiny", status), beating and status))
        return opened[-1]

    yield watched
    for each in opened:
        each.page.close()


@pytest.mark.parametrize("hours_ahead", [0, -5, 5])
def test_only_a_changing_heartbeat_looks_alive_whatever_the_clocks_say(watch, hours_ahead):
    at = time.time() + 3600 * hours_ahead
    shown = watch(running(at=at))
    shown.passes(2)
    assert shown.state in ("unknown", "silent")
    shown.beat(running(at=at + 3))
    shown.comes_to_say("This study is running.")
    shown.passes(21)
    assert shown.state == "silent"
    shown.comes_to_say("seems to have died")
    assert "This study is running" not in shown.panel.inner_text()
    shown.beat(running(at=at + 900))  # it was resumed
    shown.comes_to_say("This study is running.")
    assert shown.loads == 1


def test_a_study_that_died_long_ago_is_known_at_the_first_look(watch):
    shown = watch(running(at=time.time() - 3600))
    shown.passes(1)
    assert shown.state == "silent"


def test_curves_and_the_time_left_change_without_a_reload(watch):
    shown = watch(running())
    shown.comes_to_say("about 12 min")
    longer = TRIAL.model_copy(update={"curve": [*TRIAL.curve, (4, 0.8)], "best": 0.8})
    shown.beat(running(at=NOON, begun=[longer], seconds_left=-1))
    shown.comes_to_say("At epoch 4, best AUC 0.8000")
    points = shown.page.get_attribute("polyline.own", "points")
    assert points.split() == ["50.0,64.0", "100.0,32.0", "200.0,0.0"]
    assert "longer than estimated" in shown.panel.inner_text()
    assert shown.loads == 1


def test_the_time_is_in_the_readers_zone_and_names_it(show):
    html = opening_page("tiny", running(at=NOON))
    assert "2027-01-15 12:00:00 UTC" in html
    shown = show(html, drawn=False)
    page = shown.page.context.browser.new_page(timezone_id="Asia/Tokyo", locale="en-GB")
    page.goto(shown.report.as_uri())
    expect(page.locator("time")).to_have_text("15 Jan 2027, 21:00:00 GMT+9", timeout=PATIENCE)
    page.close()
    shown.page.close()


def test_new_results_reload_the_page_in_place_and_the_last_page_ends_it(watch):
    first, second = running(edition="1"), running(edition="2", at=NOON)
    html = render(lone_study(), first)["report.html"]
    shown = watch(first, html)
    page = shown.page
    page.select_option("[data-choice=theme]", "dark")
    page.evaluate("document.getElementById('trials').scrollIntoView()")
    top = "document.getElementById('trials').getBoundingClientRect().top"
    before = page.evaluate(top)

    with page.expect_event("load"):
        shown.write(shown.report, render(lone_study(), second)["report.html"])
        shown.beat(second)
    assert shown.panel.get_attribute("data-edition") == "2"
    assert page.evaluate(top) == pytest.approx(before, abs=2)
    assert page.input_value("[data-choice=theme]") == "dark"

    shown.write(shown.report, "<p>The final page")
    shown.script.unlink()
    shown.comes_to_say("The final page")


def test_a_page_that_reloads_itself_still_knows_that_the_study_runs(watch):
    shown = watch(running(at=NOON))
    shown.page.clock.set_fixed_time(NOON)
    shown.page.add_init_script(
        "onload = () => (window.first = document.querySelector('#status').innerText)"
    )
    shown.passes(1)
    with shown.page.expect_event("load"):
        shown.beat(running(at=NOON + 3, edition="1"))
    assert shown.page.evaluate("first").startswith("This study is running.")

    shown.page.clock.set_fixed_time(NOON + 60)
    shown.page.reload()
    assert shown.page.evaluate("first").startswith("This study is not finished.")


def test_it_does_not_reload_under_the_readers_hands(watch):
    shown = watch(running())
    shown.page.evaluate("performance.now = () => 0; dispatchEvent(new Event('keydown'))")
    shown.beat(running(edition="1", activity="Beaten"))
    shown.comes_to_say("Beaten")
    shown.passes(1)
    assert shown.loads == 1
    with shown.page.expect_event("load"):
        shown.page.evaluate("let now = 0; performance.now = () => (now += 5000); null")


def test_a_copy_of_the_page_keeps_its_curves_and_does_not_reload_without_end(watch):
    shown = watch(running(), beating=False)
    while shown.loads < 2:
        shown.page.wait_for_timeout(50)
    for _ in range(2):
        with shown.page.expect_event("requestfailed"):
            shown.page.clock.fast_forward(6000)
    assert (shown.state, shown.loads) == ("gone", 2)
    assert "At epoch 2, best AUC 0.7500" in shown.panel.inner_text()


def test_a_stopped_study_loads_nothing(show):
    html = render(study(), Status(at=NOON, begun=[TRIAL], seconds_left=720))["report.html"]
    shown = show(html, drawn=False)
    assert "is not running" in shown.page.inner_text("#status")
    assert "INTERRUPTED" in shown.page.inner_text("#status")
    assert shown.complaints == []
    assert "file:" not in shown.page.get_attribute("meta[http-equiv]", "content")
    shown.page.close()


def test_names_stay_text(watch):
    name = '</script><img src=x onerror="document.title=1">'
    shown = watch(running(begun=[], best=name))
    shown.beat(running(begun=[TRIAL.model_copy(update={"name": name + "!"})]))
    shown.comes_to_say(name + "!")
    assert shown.page.locator("img").count() == 0


def test_a_script_reads_back_and_anything_else_is_refused():
    status = running()
    assert read_status_script(status_script(status)) == status
    for text in ("", "showStatus([]);\n", "showStatus({});\n", status_script(status)[:-9]):
        with pytest.raises(ValueError):
            read_status_script(text)
