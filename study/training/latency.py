"""How long a model takes to score one request's rows, on one thread of the CPU."""

import torch
from torch import nn

from data.dataset import Split
from study.training.batches import Rows, in_parts, logits_of
from study.training.timing import median_ms


def scoring_ms(model: nn.Module, split: Split, candidates: int) -> float:
    """Each turn has other rows, since the last turn's embeddings would be in the CPU's cache."""
    rows, threads = Rows(split, torch.device("cpu")), torch.get_num_threads()

    def score(turn: int) -> None:
        batch, _ = rows.take((turn * candidates + torch.arange(candidates)) % len(rows))
        logits_of(model, in_parts(batch))

    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):  # a user's model may draw numbers when it scores
            return median_ms(score)
    finally:
        torch.set_num_threads(threads)
