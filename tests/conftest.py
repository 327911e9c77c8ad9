import os

import pytest

# Two test processes and their Ray workers share the cores.
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(autouse=True, scope="session")
def shared_cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared-cache")
    os.environ["DCAP_STUDY_CACHE"] = str(folder)
    return folder
