"""Machines whose GPUs torch can't use, and the many ways in which memory runs out.

A build of torch without CUDA can't meet these errors, so they are staged, in torch's own words.
"""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch

from study.training.failures import exhausted_memory
from study.training.gpus import Gpu, Gpus, find_gpus
from tests.study.studies import call, records_of, run_here, saved, tiny

OLD_DRIVER = (
    "The NVIDIA driver on your system is too old (found version 11040). Please update your GPU "
    "driver by downloading and installing a new version"
)
OLD_GPU = "CUDA error: no kernel image is available for execution on the device\nSearch for it."


def stage(monkeypatch, *, available=True, kernels=(1, 1), count=2):
    """A CUDA build that counts two GPUs, as it does even where their driver can't start."""
    properties = SimpleNamespace(name="T4", total_memory=2**34)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: available)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    monkeypatch.setattr(torch.cuda, "init", Mock(side_effect=RuntimeError(OLD_DRIVER)))
    asked = Mock(return_value=properties) if available else torch.cuda.init
    monkeypatch.setattr(torch.cuda, "get_device_properties", asked)
    if available:
        ran = [each if isinstance(each, Exception) else torch.tensor(each) for each in kernels]
        monkeypatch.setattr(torch, "ones", Mock(side_effect=ran))


def test_a_gpu_counts_even_while_it_is_full(monkeypatch):
    stage(monkeypatch, kernels=[1, torch.AcceleratorError("CUDA error: out of memory")])
    gpus = find_gpus()
    assert gpus == Gpus((Gpu("T4", 2**34),) * 2)
    assert (str(gpus), gpus.least_memory) == ("2 × T4", 2**34)


def test_a_gpu_that_the_build_has_no_kernels_for_is_named(monkeypatch):
    stage(monkeypatch, kernels=[1, 1, torch.AcceleratorError(OLD_GPU)])
    assert len(find_gpus(1).usable) == 1
    gpus = find_gpus()
    assert gpus.usable == ()
    assert gpus.problem.endswith(f"(GPU 1, T4: {OLD_GPU.splitlines()[0]})")


@pytest.mark.parametrize(("apple", "problem"), [(True, "Apple's"), (False, "built without CUDA")])
def test_a_build_without_cuda_has_no_gpus(monkeypatch, apple, problem):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: apple)
    assert find_gpus().usable == ()
    assert problem in find_gpus().problem
    assert not find_gpus().is_fault


@pytest.mark.parametrize(
    ("files", "hidden", "is_fault"),
    [(["nvidiactl", "nvidia0"], False, True), (["nvidia0"], True, False), (["null"], False, False)],
    ids=["no library path", "hidden by the user", "no GPU"],
)
def test_without_the_drivers_library_a_gpu_is_known_by_its_device_file(
    tmp_path, monkeypatch, files, hidden, is_fault
):
    stage(monkeypatch, available=False, count=0)
    monkeypatch.setattr("study.training.gpus.DEVICES", tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    if not hidden:
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    for name in files:
        (tmp_path / name).touch()
    assert find_gpus().is_fault == is_fault


@pytest.mark.parametrize("flag", ["--in-process", "--dry-run"])
def test_an_old_driver_stops_the_study_unless_it_asks_for_no_gpu(
    tmp_path, monkeypatch, capsys, flag
):
    stage(monkeypatch, available=False)
    space, run = saved(tmp_path, tiny({"lr": {}}, confirm={"seeds": 1})), tmp_path / "run"
    assert call("run", "--space", space, "--out", run, flag) == 2
    error = capsys.readouterr().err
    assert "driver on your system is too old (found version 11040))" in error
    assert "`resources.gpus_per_trial: 0`" in error
    assert records_of(run) == []
    assert (
        call("run", "--space", space, "--out", run, flag, "--set=resources.gpus_per_trial=0") == 0
    )


def test_trees_train_whatever_the_gpu_does(tmp_path, monkeypatch):
    stage(monkeypatch, available=False)
    run_here(tiny({"lightgbm": {}}, confirm={"seeds": 1}), tmp_path)
    assert [each.state for each in records_of(tmp_path)] == ["complete"]


@pytest.mark.parametrize(
    ("error", "memory"),
    [
        (torch.OutOfMemoryError("Tried to allocate 2.00 GiB"), "GPU"),
        (torch.AcceleratorError("CUDA error: out of memory\nSearch for it."), "GPU"),
        (RuntimeError("CUDA driver error: out of memory"), "GPU"),
        (RuntimeError("HIP error: out of memory"), "GPU"),
        (RuntimeError("CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"), "GPU"),
        (RuntimeError("CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`"), "GPU"),
        (RuntimeError("cuDNN error: CUDNN_STATUS_ALLOC_FAILED"), "GPU"),
        (RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR"), "GPU"),
        (RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"), "GPU"),
        (RuntimeError("GET was unable to find an engine to execute this computation"), "GPU"),
        (RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED"), "host"),
        (RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate"), "host"),
        (Exception("std::bad_alloc"), "host"),
        (OSError(12, "Cannot allocate memory"), "host"),
        (MemoryError(), "host"),
        (torch.AcceleratorError("CUDA error: an illegal memory access was encountered"), None),
        (torch.AcceleratorError("CUDA error: device-side assert triggered"), None),
        (RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_BAD_LAUNCH_PARAM"), None),
        (RuntimeError("CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasSgemm`"), None),
    ],
)
def test_an_error_tells_which_memory_ran_out(error, memory):
    assert exhausted_memory(error) == memory
    at_its_end = torch.AcceleratorError("operation failed due to a previous error during capture")
    at_its_end.__context__ = error
    assert exhausted_memory(at_its_end) == memory


def test_the_hosts_real_refusal_is_known():
    with pytest.raises(RuntimeError) as refusal:
        torch.empty(2**60, dtype=torch.uint8)
    assert exhausted_memory(refusal.value) == "host"
