"""The tutorial's commands work as they stand on its page, and so do those that go on from it."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from http.client import HTTPConnection
from pathlib import Path

import pandas as pd
import pytest

import study
from benchmarks.running_server import ask
from benchmarks.scratch_cluster import free_port, wait_for
from tests.programs import require
from tests.study.commands.test_docs import blocks

# Added to the study file where the reader is told to check it, only to save time.
SHORTER = """
training: {max_epochs: 2, batch_size: 256}
grid: {max_seeds: 1, retrials: 0}
"""


class Reader:
    """Types a page's blocks into a shell. What a block leaves running is ended with `stack`."""

    def __init__(self, folder, stack):
        self.folder, self.stack, self.port = folder, stack, free_port()

    def follow(self, language, code):
        command = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}[language]
        with (self.folder / "output").open("w+") as output:
            process = subprocess.Popen(
                [*command, code.replace("8000", str(self.port))],
                cwd=self.folder,
                env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
                stdout=output,
                stderr=output,
                process_group=0,
            )
            if code.endswith("&\n"):
                self.stack.callback(end_group, process.pid)
            status = process.wait()
        printed = (self.folder / "output").read_text()
        (self.folder / "output").unlink()  # a server goes on writing to it
        assert status == 0, f"{code}\n{printed}"
        return printed

    def health(self):
        return ask(HTTPConnection("127.0.0.1", self.port, timeout=60), "/health").body


def end_group(group):
    with suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


@pytest.mark.ray
def test_the_tutorial_leads_from_a_raw_log_to_a_served_refit(tmp_path):
    require(curl="curl")
    make_log, init, *until_served, rank, night = blocks("tutorial")
    with ExitStack() as stack:
        reader = Reader(tmp_path, stack)
        reader.follow(*make_log)
        reader.follow(*init)
        starter = tmp_path / "clicks.yaml"
        starter.write_text(starter.read_text().replace("max_seeds: 3", "seeds: 1") + SHORTER)
        said = " ".join(" ".join(reader.follow(*block) for block in until_served).split())
        assert "rows with the same impression." in said
        assert reader.follow(*rank).count('"probability"') == 2

        first = reader.health()["model"]["id"]
        reader.follow(*night)
        wait_for(lambda: reader.health()["model"]["id"] != first, "the new model")
        assert reader.health()["problems"] == []
        assert reader.follow(rank[0], rank[1].replace("03-11", "03-13")).count('"probability"') == 2

    for block in blocks("using-a-result"):
        reader.follow(*block)
    summary = study.load_run(tmp_path / "runs/clicks").summary
    assert summary["best"]["test_auc"]["mean"] > 0.7
    assert summary["past"]
    assert pd.read_csv(tmp_path / "scored.csv").probability.between(0, 1).sum() == 600
    assert pd.read_csv(tmp_path / "best.csv").user.value_counts().max() == 3
    assert (tmp_path / "served/model.onnx").exists()
