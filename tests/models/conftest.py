import os

import pytest
import torch

from models.fast import compiler, library


@pytest.fixture(autouse=True)
def seeded_on_one_thread():
    threads = torch.get_num_threads()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def kernels():
    try:
        compiler.find_compiler()
    except compiler.CompilerError as missing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(missing))
    if os.environ.get("DCAP_STUDY_KERNELS") == "0":
        pytest.skip("DCAP_STUDY_KERNELS=0 turns the kernels off")
    assert library.available(), "there is a compiler, but the kernels did not build"


@pytest.fixture(params=["kernels", "readable"])
def either_path(request):
    if request.param == "readable":
        with library.disabled():
            yield
    else:
        request.getfixturevalue("kernels")
        yield
