import pytest
import torch

from models.fast import library


@pytest.fixture(autouse=True)
def seeded_on_one_thread():
    threads = torch.get_num_threads()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def kernels():
    if not library.available():
        pytest.skip("the kernels are off, or there is no compiler")


@pytest.fixture(params=["kernels", "readable"])
def either_path(request):
    if request.param == "readable":
        with library.disabled():
            yield
    else:
        request.getfixturevalue("kernels")
        yield
