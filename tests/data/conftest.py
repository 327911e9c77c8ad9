import os
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """Each test starts with an empty cache."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("DCAP_STUDY_CACHE", str(folder))
    return folder


@pytest.fixture
def real():
    folder = os.environ.get("DCAP_STUDY_TEST_DATA")
    if not folder:
        pytest.skip("DCAP_STUDY_TEST_DATA names no folder of real data")
    return Path(folder)


@pytest.fixture
def csv(tmp_path):
    return tmp_path / "clicks.csv"
