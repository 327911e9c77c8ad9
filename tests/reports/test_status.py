"""The panel of an unfinished study, in a browser whose clock the tests move."""

import time

import pytest
from playwright.sync_api import expect

from reports.outputs import render
from reports.page.status import edition_of, opening_page, read_status_script, status_script
from reports.status import SCRIPT, Begun, Status
from tests.reports.browser import PATIENCE
from tests.reports.studies import lone_study, study

NOON = 1_800_014_400.0  # 15 January 2027, UTC
FOLDER = "my run"
TRIAL = Begun(trial=7, stage="search", name="fm", curve=[(1, 0.7), (2, 0.75)], best=0.75)


def running(**changes):
    values = {"at": time.time(), "metric": "AUC", "begun": [TRIAL], "seconds_left": (130, 720)}
    return Status(is_running=True, done={"search": 3}, planned={"search": 9}, **values | changes)


class Watched:
    """An open page, and the folder that a study would write to."""

    def __init__(self, show, html, status, is_in_folder):
        blank = show("", drawn=False)
        self.page, self.report, self.loads = (
            blank.page,
            blank.report.parent / FOLDER / "report.html",
            0,
        )
        self.report.parent.mkdir()
        self.script = self.report.with_name(SCRIPT)
        self.write(self.report, html)
        if is_in_folder:
            self.beat(status)
        self.page.clock.install()
        self.page.on("load", lambda page: setattr(self, "loads", self.loads + 1))
        self.page.goto(self.report.as_uri())
        self.panel = self.page.locator("#status")

    def write(self, path, text):
        scratch = path.with_suffix(".new")
        scratch.write_text(text, encoding="utf-8")
        scratch.replace(path)

    def beat(self, status, edition=None):
        self.write(self.script, status_script(status, edition or edition_of(self.report)))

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

    def watched(status, html=None, is_in_folder=True):
        opened.append(Watched(show, html or opening_page("tiny", status), status, is_in_folder))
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
    shown.comes_to_say("2 to 12 min")
    longer = TRIAL.model_copy(update={"curve": [*TRIAL.curve, (4, 0.8)], "best": 0.8})
    shown.beat(running(at=NOON, begun=[longer], seconds_left=(-9, -1)))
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
    first, second = running(ended=4), running(ended=1, at=NOON)
    html = render(lone_study(), first)["report.html"]
    shown = watch(first, html)
    page = shown.page
    shown.comes_to_say("They lack the latest 3 trials.")
    page.select_option("[data-choice=theme]", "dark")
    page.evaluate("document.getElementById('trials').scrollIntoView()")
    top = "document.getElementById('trials').getBoundingClientRect().top"
    before = page.evaluate(top)

    with page.expect_event("load"):
        shown.write(shown.report, render(lone_study(), second)["report.html"])
        shown.beat(second)
    assert page.get_attribute("meta[name=edition]", "content") == edition_of(shown.report)
    assert "They lack" not in shown.panel.inner_text()
    assert page.evaluate(top) == pytest.approx(before, abs=2)
    assert page.input_value("[data-choice=theme]") == "dark"

    with page.expect_event("load"):
        shown.write(shown.report, render(lone_study())["report.html"])
        shown.beat(None)
    assert shown.panel.is_hidden()


@pytest.mark.parametrize(("status", "state"), [(None, "finished"), (Status(), "stopped")])
def test_a_page_at_rest_follows_its_study_when_that_goes_on(watch, status, state):
    shown = watch(None, render(lone_study(), status, FOLDER)["report.html"])
    shown.passes(5)
    assert shown.state == state
    shown.beat(running())
    shown.passes(5)
    assert shown.panel.inner_text().startswith("This study is running.")
    assert "At epoch 2, best AUC 0.7500" in shown.panel.inner_text()
    shown.beat(None)
    shown.passes(1)
    assert (shown.state, shown.loads) == (state, 1)


def test_a_page_that_reloads_itself_still_knows_that_the_study_runs(watch):
    shown = watch(running(at=NOON))
    shown.page.clock.set_fixed_time(NOON)
    shown.page.add_init_script(
        "onload = () => (window.first = document.querySelector('#status').innerText)"
    )
    shown.passes(1)
    with shown.page.expect_event("load"):
        shown.beat(running(at=NOON + 3), "1")
    assert shown.page.evaluate("first").startswith("This study is running.")

    shown.page.clock.set_fixed_time(NOON + 60)
    shown.page.reload()
    assert shown.page.evaluate("first").startswith("This study has trials to go.")


def test_it_does_not_reload_under_the_readers_hands(watch):
    shown = watch(running())
    shown.page.evaluate("performance.now = () => 0; dispatchEvent(new Event('keydown'))")
    shown.beat(running(activity="Beaten"), "1")
    shown.comes_to_say("Beaten")
    shown.passes(1)
    assert shown.loads == 1
    with shown.page.expect_event("load"):
        shown.page.evaluate("let now = 0; performance.now = () => (now += 5000); null")


def test_a_copy_of_the_page_keeps_its_curves_and_does_not_reload(watch):
    shown = watch(running(), is_in_folder=False)
    shown.comes_to_say("gives no sign of life")
    for _ in range(2):
        with shown.page.expect_event("requestfailed"):
            shown.page.clock.fast_forward(6000)
    assert (shown.state, shown.loads) == ("gone", 1)
    assert "At epoch 2, best AUC 0.7500" in shown.panel.inner_text()


def test_a_stopped_studys_page_runs_no_script_in_another_folder(watch):
    status = Status(at=NOON, begun=[TRIAL], seconds_left=(130, 720))
    shown, asked = watch(running(), render(study(), status, "elsewhere")["report.html"]), []
    shown.page.on("request", lambda request: asked.append(request))
    shown.page.clock.run_for(20_000)
    assert "is not running" in shown.panel.inner_text()
    assert "INTERRUPTED" in shown.panel.inner_text()
    assert asked == []


def test_names_stay_text(watch):
    name = '</script><img src=x onerror="document.title=1">'
    shown = watch(running(begun=[], best=name))
    shown.beat(running(begun=[TRIAL.model_copy(update={"name": name + "!"})]))
    shown.comes_to_say(name + "!")
    assert shown.page.locator("img").count() == 0


def test_a_script_reads_back_and_anything_else_is_refused():
    status = running()
    assert read_status_script(status_script(status, "1")) == status
    for text in (
        "",
        "showStatus([]);\n",
        status_script(None, "1"),
        status_script(status, "1")[:-9],
    ):
        with pytest.raises(ValueError):
            read_status_script(text)
