"""Whatever the compiler and the cache are like, a model trains, and a seed gives one result."""

import platform
import shlex
import shutil
import warnings
from itertools import product

import platformdirs
import pytest
import torch
from torch.testing import assert_close

from models.fast import compiler, library
from tests.models.samples import MIXED, random_batch, scramble, small


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache, which is consulted again after each `library._load.cache_clear()`."""
    monkeypatch.delenv("DCAP_STUDY_KERNELS", raising=False)
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / "cache")
    library._load.cache_clear()
    yield tmp_path / "cache" / "kernels"
    library._load.cache_clear()


def gradients():
    torch.manual_seed(0)
    options = {"product": "kernel", "attention_dropout": 0.3, "dense_layers": [21]}
    model = scramble(small("dcap", MIXED, embedding_size=20, **options), 0.3)
    model(random_batch(MIXED, 40)).backward(torch.randn(40))
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


def readable_gradients():
    with library.disabled():
        return gradients()


def test_a_seed_gives_one_result_from_a_cold_cache_and_a_warm_one(kernels, cache):
    cold = gradients()
    [build] = cache.glob("*.so")
    built_at = build.stat().st_mtime_ns

    library._load.cache_clear()
    assert torch.equal(gradients(), cold)
    assert build.stat().st_mtime_ns == built_at


@pytest.fixture
def tiny_source(tmp_path, monkeypatch):
    (source := tmp_path / "exports.cpp").write_text('extern "C" int answer() { return 1; }')
    monkeypatch.setattr(compiler, "SOURCES", tmp_path)
    return source


def test_a_cache_that_cannot_be_written_is_done_without(kernels, tiny_source):
    assert compiler.load(tiny_source / "under a file").answer() == 1


DAMAGE = {
    "emptied": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
    "one bit flipped": lambda content: content[:-1] + bytes([content[-1] ^ 1]),
}


@pytest.mark.parametrize(
    ("pattern", "damage"), [*product(["*.so"], DAMAGE), ("*.sha256", "zeroed")]
)
def test_a_damaged_build_is_replaced(kernels, tiny_source, tmp_path, pattern, damage):
    compiler.load(tmp_path / "sound")
    shutil.copytree(tmp_path / "sound", tmp_path / "damaged")
    [file] = (tmp_path / "damaged").glob(pattern)
    whole = file.read_bytes()
    file.write_bytes(DAMAGE[damage](whole))
    assert compiler.load(tmp_path / "damaged").answer() == 1
    assert file.read_bytes() == whole


def test_a_build_of_other_sources_is_replaced(kernels, tiny_source, tmp_path):
    compiler.load(tmp_path / "other")
    tiny_source.write_text(tiny_source.read_text().replace("1", "2"))
    compiler.load(tmp_path / "sound")
    (tmp_path / "mixed").mkdir()
    for file in (tmp_path / "sound").iterdir():
        [other] = (tmp_path / "other").glob(f"*{file.suffix}")
        shutil.copy(other, tmp_path / "mixed" / file.name)
    assert compiler.load(tmp_path / "mixed").answer() == 2


def test_changed_sources_are_compiled_again(kernels, tiny_source, tmp_path):
    assert compiler.load(tmp_path / "cache").answer() == 1
    tiny_source.write_text(tiny_source.read_text().replace("1", "2"))
    assert compiler.load(tmp_path / "cache").answer() == 2


@pytest.mark.parametrize(
    ("variable", "value", "reason"),
    [
        ("PATH", "", "no C.. compiler"),
        ("CXX", "false", "false failed"),
        ("CXX", "absent", "absent"),
    ],
)
def test_without_a_compiler_a_model_warns_and_trains(cache, monkeypatch, variable, value, reason):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv(variable, value)
    with pytest.warns(UserWarning, match=f"without their CPU kernels.*{reason}"):
        found = gradients()
    assert torch.equal(found, readable_gradients())


def test_kernels_that_are_turned_off_are_not_built(cache, monkeypatch):
    monkeypatch.setenv("DCAP_STUDY_KERNELS", "0")
    with warnings.catch_warnings(action="error"):
        assert torch.equal(gradients(), readable_gradients())
    assert not cache.exists()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 processor")
@pytest.mark.parametrize("flag", ["-mno-avx512f", "-mno-avx"])
def test_narrower_registers_give_the_same_gradients(kernels, cache, monkeypatch, flag):
    monkeypatch.setenv("CXX", shlex.join([*compiler.find_compiler(), flag]))
    assert library.available()
    assert_close(gradients(), readable_gradients(), atol=1e-4, rtol=1e-4)
