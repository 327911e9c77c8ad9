"""The time to rank 500 movies for one user on one thread, from raw ids to the top ten.

    python -m benchmarks.ranking RUN [LABEL ...]

RUN is a run folder that was trained on MovieLens. The labels name its finalists or `blend`, which
take turns. Without one, the saved model is timed.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
import torch

import study
from benchmarks.timing import MarkdownTable, describe_machine, timed

CANDIDATES, REQUESTS = 500, 1000


def main(run: str, *labels: str) -> None:
    torch.set_num_threads(1)
    models = [study.load_model(run, label=label) for label in labels] or [study.load_model(run)]
    random, seconds = np.random.default_rng(0), []
    for _ in range(REQUESTS):
        movies = random.choice(np.arange(1, 1600), CANDIDATES, replace=False)
        request = pd.DataFrame({"user": random.integers(1, 900), "movie": movies})
        seconds.append([timed(partial(model.rank, request, top=10), "cpu") for model in models])
    print(describe_machine())
    table = MarkdownTable("model", "median ms", "99th percentile")
    for model, own in zip(models, np.transpose(seconds), strict=True):
        table.row(model.label, *(f"{1000 * each:.1f}" for each in np.percentile(own, [50, 99])))


if __name__ == "__main__":
    main(*sys.argv[1:])
