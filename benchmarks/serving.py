"""The server's time to rank 500 movies over HTTP, and its failures and memory during 100 swaps.

    python -m benchmarks.serving RUN [LABEL]

RUN is a run folder that was trained on MovieLens, and LABEL one of its finalists. Where the system
allows it, the server is held to one core. The times are the client's, so use an idle machine.
"""

import json
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import psutil

from benchmarks.running_server import Server, ask, point, running_server
from benchmarks.timing import MarkdownTable, describe_machine

CANDIDATES, REQUESTS, SWAPS, CLIENTS = 500, 2000, 100, 4


def main(run: str, *label: str) -> None:
    random = np.random.default_rng(0)
    bodies = [_request(random) for _ in range(200)]
    with tempfile.TemporaryDirectory() as scratch:
        # The server tells models apart by their cards, so a further line end makes a new one.
        versions = [Path(run), Path(shutil.copytree(run, Path(scratch, "other")))]
        with (versions[1] / "model/model.json").open("a") as card:
            card.write("\n")
        point(link := Path(scratch, "live"), versions[0])
        with running_server(link, "--poll", "0.1s", *(("--model", *label) if label else ())) as own:
            process = psutil.Process(own.process.pid)
            if hasattr(process, "cpu_affinity"):
                for thread in process.threads():
                    psutil.Process(thread.id).cpu_affinity(process.cpu_affinity()[:1])
            print(f"{describe_machine()}, {own.health()['model']['label']}")
            _measure_latency(own, process, bodies)
            _measure_swaps(own, process, bodies, link, versions)


def _request(random: np.random.Generator) -> bytes:
    movies = random.choice(np.arange(1, 1600), CANDIDATES, replace=False).tolist()
    context, candidates = {"user": int(random.integers(1, 900))}, [{"movie": m} for m in movies]
    return json.dumps({"context": context, "candidates": candidates, "top": 10}).encode()


def _measure_latency(server: Server, process: psutil.Process, bodies: list[bytes]) -> None:
    connection, seconds, before = server.connect(), [], sum(process.cpu_times()[:2])
    for body in islice(cycle(bodies), REQUESTS):
        started = time.perf_counter()
        if (answer := ask(connection, "/rank", body)).status != 200:
            raise RuntimeError(answer)
        seconds.append(time.perf_counter() - started)
    cpu = (sum(process.cpu_times()[:2]) - before) / REQUESTS
    table = MarkdownTable("requests", "median ms", "99th percentile", "server's CPU ms")
    figures = (*np.percentile(seconds, [50, 99]), cpu)
    table.row(f"{REQUESTS:,}", *(f"{1000 * each:.1f}" for each in figures))


def _measure_swaps(
    server: Server, process: psutil.Process, bodies: list[bytes], link: Path, versions: list[Path]
) -> None:
    ended, megabytes = threading.Event(), []

    def keep_asking() -> Counter[int]:
        connection, statuses, own = server.connect(), Counter[int](), cycle(bodies)
        while not ended.is_set():
            statuses[ask(connection, "/rank", next(own)).status] += 1
        return statuses

    with ThreadPoolExecutor(CLIENTS) as threads:
        clients = [threads.submit(keep_asking) for _ in range(CLIENTS)]
        try:
            for swap in range(1, SWAPS + 1):
                before = server.health()["model"]["id"]
                point(link, versions[swap % 2])
                while server.health()["model"]["id"] == before:
                    time.sleep(0.05)
                megabytes.append(process.memory_info().rss / 1e6)
        finally:
            ended.set()
    statuses = sum((each.result() for each in clients), Counter[int]())  # raises a lost connection
    table = MarkdownTable("swaps", "requests", "failed", "MB at swaps 11-20", "at the last ten")
    memory = (f"{np.median(each):.0f}" for each in (megabytes[10:20], megabytes[-10:]))
    table.row(str(SWAPS), f"{statuses.total():,}", str(statuses.total() - statuses[200]), *memory)


if __name__ == "__main__":
    main(*sys.argv[1:])
