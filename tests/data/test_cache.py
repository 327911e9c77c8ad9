"""Preparation streams into a cache entry that is whole or absent."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import data
import data.cache
from data.encoding import matrices
from data.options import SyntheticOptions, TableOptions
from data.prepare import prepare
from data.reading import columnar, spool
from tests.data.tables import clicks, of_columns, prepared, refusal, write

# Prints each step, and stands still at "Writing" until its input is closed.
PAUSING = """
import sys
from data.options import TableOptions
from data.prepare import prepare

def progress(step, fraction):
    print(step, flush=True)
    if step == "Writing":
        sys.stdin.read()

print(prepare(TableOptions(path=sys.argv[1], label="click"), progress=progress).fingerprint)
"""


@pytest.fixture
def options(csv):
    return TableOptions(path=str(write(csv, clicks())), label="click")


@pytest.fixture
def half_done(options):
    """Another process, in the middle of preparing the same data."""
    with subprocess.Popen(
        [sys.executable, "-c", PAUSING, options.path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=Path(data.__file__).parent.parent,
    ) as process:
        assert "Writing\n" in iter(process.stdout.readline, "")
        yield process
        process.kill()


def steps_of(options):
    steps = []
    prepare(options, progress=lambda *step: steps.append(step))
    return steps


def entries(cache):
    return [path for path in (cache / "datasets").iterdir() if path.is_dir()]


def test_progress_rises_to_the_end_of_each_step(options):
    steps = steps_of(options)
    for name in ("Reading", "Encoding", "Writing"):
        fractions = [fraction for step, fraction in steps if step == name]
        assert fractions == sorted(fractions)
        assert fractions[-1] == 1


def test_the_same_content_is_encoded_once_wherever_it_lies(options, csv, tmp_path):
    prepare(options)
    moved = write(tmp_path / "elsewhere" / csv.name, csv.read_bytes())
    steps = steps_of(TableOptions(path=str(moved), label="click"))
    assert {step for step, _ in steps} == {"Checking"}


def test_other_content_or_options_are_encoded_anew(options, csv):
    first, times = prepare(options), csv.stat()
    assert prepared(csv, buckets=4).fingerprint != first.fingerprint
    write(csv, csv.read_text(encoding="utf-8").replace("u3", "u4", 1))
    os.utime(csv, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert prepare(options).fingerprint != first.fingerprint


@pytest.mark.parametrize("moment", ["Reading", "Encoding", "Writing"])
def test_an_interruption_leaves_nothing(options, cache, moment):
    def interrupt(step, fraction):
        if step == moment:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        prepare(options, progress=interrupt)
    assert entries(cache) == []


def test_what_a_killed_process_left_is_cleared(options, half_done, cache):
    half_done.kill()
    half_done.wait()
    dataset = prepare(options)
    assert dataset.summary()["rows"] == 120
    assert entries(cache) == [dataset.folder]


def test_two_studies_at_once_both_succeed_and_one_does_the_work(options, half_done):
    steps = []

    def let_the_other_finish(step, fraction):
        steps.append(step)
        if step.startswith("Waiting"):
            half_done.stdin.close()

    dataset = prepare(options, progress=let_the_other_finish)
    assert half_done.stdout.read().split()[-1] == dataset.fingerprint
    assert half_done.wait() == 0
    assert "Reading" not in steps


def zeroed(content):
    return content[:-16] + bytes(15) + b"\xff"


@pytest.mark.parametrize(("damage", "large"), [(zeroed, False), (zeroed, True), (None, False)])
def test_damage_to_any_file_of_an_entry_is_named_and_repaired(monkeypatch, damage, large):
    options = SyntheticOptions(rows=200)
    if large:
        monkeypatch.setattr(data.cache, "_REMEMBER_DIGEST_FROM", 0)
    folder = prepare(options).folder
    for path in sorted(folder.iterdir()):
        content = path.read_bytes()
        write(path, damage(content)) if damage else path.unlink()
        assert f"{path} was damaged" in prepare(options).warnings[0]
        assert path.name == "contents.json" or path.read_bytes() == content
    assert prepare(options).warnings == []


def test_a_large_file_is_hashed_once_and_a_damaged_digest_is_not_trusted(
    options, cache, monkeypatch
):
    monkeypatch.setattr(data.cache, "_REMEMBER_DIGEST_FROM", 0)
    folder = prepare(options).folder
    assert steps_of(options) == []
    for note in (cache / "digests").iterdir():
        write(note, '["1' + note.read_text()[2:])
    dataset = prepare(options)
    assert dataset.folder == folder
    assert f"{options.path} was hashed again" in dataset.warnings[0]


def test_damage_that_leaves_a_large_files_times_alone_is_found(options, monkeypatch):
    monkeypatch.setattr(data.cache, "_REMEMBER_DIGEST_FROM", 0)
    monkeypatch.setattr(data.cache, "file_stamp", lambda path: (path.name,))
    labels = prepare(options).folder / "train.labels.npy"
    write(labels, zeroed(labels.read_bytes()))
    assert f"{labels} was damaged" in prepare(options).warnings[0]


@pytest.mark.parametrize("rest", ["", "half a row"])
def test_a_file_that_changes_while_it_is_read_stays_out_of_the_cache(options, csv, cache, rest):
    whole = csv.read_text(encoding="utf-8")

    def export_again(step, fraction):
        if step == "Checking":
            write(csv, "".join(whole.splitlines(keepends=True)[:50]) + rest)

    assert "changed while it was being read" in refusal(prepare, options, progress=export_again)
    assert entries(cache) == []
    write(csv, whole)
    assert prepare(options).summary()["rows"] == 120


def test_an_option_added_later_changes_neither_the_data_nor_its_key(options, tmp_path, monkeypatch):
    class Later(TableOptions):
        added: int = 1

    before, later = prepare(options), Later(**options.model_dump())
    assert prepare(later).folder == before.folder
    monkeypatch.setenv("DCAP_STUDY_CACHE", str(tmp_path / "empty"))
    assert (prepare(later).fingerprint, prepare(later).profile) == (
        before.fingerprint,
        before.profile,
    )


def test_a_cache_that_cannot_be_written_is_explained(options, csv, monkeypatch):
    monkeypatch.setenv("DCAP_STUDY_CACHE", str(csv / "below a file"))
    assert "DCAP_STUDY_CACHE names another cache folder" in refusal(prepare, options)


def test_the_options_with_their_guesses_find_the_same_entry(options, cache):
    dataset = prepare(options)
    assert dataset.options != options
    assert {step for step, _ in steps_of(dataset.options)} == {"Checking"}
    (dataset.folder / "train.ids.npy").unlink()
    again = prepare(dataset.options)
    assert "train.ids.npy was damaged" in again.warnings[0]
    assert (again.fingerprint, again.options) == (dataset.fingerprint, dataset.options)


def test_the_size_of_chunks_changes_nothing(options, monkeypatch):
    whole = prepare(options)
    monkeypatch.setattr(columnar, "_BLOCK_ROWS", 7)
    monkeypatch.setattr(spool, "_CHUNK_BYTES", 2000)
    monkeypatch.setattr(matrices, "_BLOCK_CELLS", 100)
    assert prepare(TableOptions(label="click"), frame=clicks()).fingerprint == whole.fingerprint


@pytest.mark.parametrize(
    ("values", "dtype"), [(255, "uint8"), (256, "uint16"), (65_535, "uint16"), (65_536, "int32")]
)
def test_ids_are_read_only_maps_of_the_narrowest_type(csv, values, dtype):
    users = np.arange(values * 3 // 2) % values
    ids = of_columns(csv, {"user": users}, categorical=["user"]).train.ids
    assert isinstance(ids, np.memmap)
    assert not ids.flags.writeable
    assert (ids.dtype, ids.min(), ids.max()) == (dtype, 1, values)


def test_generated_clicks_depend_on_pairs_more_than_on_single_fields():
    dataset = prepare(SyntheticOptions())
    ids, labels = dataset.train.ids.astype(int), dataset.train.labels

    def explained(keys):
        rates = np.bincount(keys, labels) / np.maximum(1, np.bincount(keys))
        return rates[keys].var()

    device, placement = ids[:, 2], ids[:, 3]
    assert explained(device * 10 + placement) > 3 * (explained(device) + explained(placement))
