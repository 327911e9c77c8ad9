"""`study.serve` in a process of its own, and a client for it."""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple


class Answer(NamedTuple):
    status: int
    body: Any
    model: str | None


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen
    port: int
    log: Path

    def connect(self) -> HTTPConnection:
        return HTTPConnection("127.0.0.1", self.port, timeout=120)

    def ask(self, path: str, body: object = None) -> Answer:
        return ask(self.connect(), path, body)

    def health(self) -> dict[str, Any]:
        return self.ask("/health").body

    def metric(self, name: str) -> float:
        return float(re.search(rf"^{re.escape(name)} (.*)", self.ask("/metrics").body, re.M)[1])


def ask(connection: HTTPConnection, path: str, body: object = None) -> Answer:
    """A dict is sent as JSON, and bytes as they are."""
    content = json.dumps(body).encode() if isinstance(body, dict) else body
    connection.request("GET" if body is None else "POST", path, content)
    response = connection.getresponse()
    text, is_json = response.read().decode(), "json" in response.getheader("content-type", "")
    answer = json.loads(text) if is_json else text
    return Answer(response.status, answer, response.getheader("x-model-id"))


@contextmanager
def running_server(*words: object) -> Iterator[Server]:
    with tempfile.NamedTemporaryFile() as file:
        command = [sys.executable, "-m", "study.serve", "--port", "0", *map(str, words)]
        process, log = subprocess.Popen(command, stdout=file, stderr=file), Path(file.name)
        try:
            while not (found := re.search(r"Listening on .*:(\d+)\n", log.read_text())):
                if process.poll() is not None:
                    raise RuntimeError(log.read_text())
                time.sleep(0.05)
            yield Server(process, int(found[1]), log)
        finally:
            process.kill()
            process.wait()


def point(link: Path, target: Path) -> None:
    """Changes a link in one step."""
    (new := link.with_name("next-link")).symlink_to(target.resolve())
    new.replace(link)
