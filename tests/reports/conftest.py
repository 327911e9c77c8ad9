import pytest

from reports.outputs import render
from tests.reports.studies import full_study


@pytest.fixture(scope="package")
def full():
    return full_study(trials_per_model=15)


@pytest.fixture(scope="package")
def files(full):
    return render(full)
