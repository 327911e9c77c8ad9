import os

import pytest

# Two test processes and their Ray workers share the cores.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112 (at Ray's 15, the other process starves them)


@pytest.fixture(autouse=True, scope="session")
def shared_cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared-cache")
    os.environ["DCAP_STUDY_CACHE"] = str(folder)
    return folder
