import pytest
import torch

from models.fast import library


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["kernels", "readable"])
def either_path(request):
    if request.param == "readable":
        with library.disabled():
            yield
    elif library.available():
        yield
    else:
        pytest.skip("the kernels are off, or there is no compiler")
