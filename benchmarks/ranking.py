"""The time to rank 500 movies for one user on one thread, from raw ids to the top ten.

    python -m benchmarks.ranking RUN

RUN is a run folder that was trained on MovieLens.
"""

import sys
import time

import numpy as np
import pandas as pd
import torch

import study

CANDIDATES, REQUESTS = 500, 1000


def main(run: str) -> None:
    torch.set_num_threads(1)
    model, random, milliseconds = study.load_model(run), np.random.default_rng(0), []
    for _ in range(REQUESTS):
        movies = random.choice(np.arange(1, 1600), CANDIDATES, replace=False)
        request = pd.DataFrame({"user": random.integers(1, 900), "movie": movies})
        started = time.perf_counter()
        model.rank(request, top=10)
        milliseconds.append(1000 * (time.perf_counter() - started))
    median, slow = np.percentile(milliseconds, [50, 99])
    print(f"{model.label}: median {median:.1f} ms, 99th percentile {slow:.1f} ms")


if __name__ == "__main__":
    main(sys.argv[1])
