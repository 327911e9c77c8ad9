import os

import pytest

from reports.outputs import render
from tests.reports.browser import CHROMIUM, chromium, tab, visit
from tests.reports.studies import full_study


@pytest.fixture(scope="package")
def full():
    return full_study(trials_per_model=15)


@pytest.fixture(scope="package")
def files(full):
    return render(full)


@pytest.fixture(scope="module")
def show(tmp_path_factory):
    if CHROMIUM is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("install the package chromium")

    def opened(html, width=1280, drawn=True):
        report = tmp_path_factory.mktemp("run") / "report.html"
        report.write_text(html, encoding="utf-8")
        shown = visit(tab(browser, width), report)
        if drawn:
            shown.wait_until_drawn()
        return shown

    with chromium() as browser:
        yield opened


@pytest.fixture(scope="module")
def shown(show, files):
    return show(files["report.html"])


@pytest.fixture
def page(shown):
    yield shown.page
    assert shown.complaints == []
