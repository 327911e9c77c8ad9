import os

import pytest

# Two test processes and their Ray workers share the cores.
os.environ["OMP_NUM_THREADS"] = "1"
# At Ray's niceness of 15, the other test process would starve the workers. But then none may start
# ahead, beside the agents for which a new node waits only 15 seconds.
os.environ |= {"RAY_worker_niceness": "0", "RAY_enable_worker_prestart": "0"}


@pytest.fixture(autouse=True, scope="session")
def shared_cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared-cache")
    os.environ["DCAP_STUDY_CACHE"] = str(folder)
    return folder


@pytest.fixture(autouse=True, scope="session")
def no_waiting_for_the_disk():
    """Only a power cut could show whether a file was synced, and syncing takes much of the time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield
