import math
import tracemalloc

import numpy as np
import pytest
import torch

from data.prepare import prepare
from reports.analysis.bootstrap import evaluate
from study.scheduling.shares import Node, choose_share, spare_gpus
from study.spec.load import load_spec
from study.spec.sections import Resources
from study.training.batches import Rows
from study.training.memory import mapped_bytes, trials_per_gpu, working_bytes
from tests.study.studies import tiny


@pytest.mark.parametrize(
    ("nodes", "asked", "trials", "fit", "expected"),
    [
        ([Node(2, 0)], {}, 50, 9, (1, 0, 2)),
        ([Node(64, 0)], {}, 50, 9, (4, 0, 16)),
        ([Node(0, 0), Node(16, 2)], {}, 50, 9, (1, 0.25, 8)),
        ([Node(16, 2)], {}, 50, 3, (1, 0.3333, 6)),
        ([Node(16, 2)], {}, 50, 0, (1, 1, 2)),
        ([Node(16, 4)], {}, 3, 9, (1, 1, 4)),
        ([Node(16, 4)], {"max_concurrent": 4}, 50, 9, (1, 1, 4)),
        ([Node(16, 4)], {"max_concurrent": 6}, 50, 9, (1, 0.5, 8)),
        ([], {}, 50, 9, (1, 0, 0)),
        ([Node(2, 4)], {}, 50, 9, (0.5, 1, 4)),
        ([Node(2, 2)], {"gpus_per_trial": 0.5}, 50, 9, (0.5, 0.5, 4)),
        ([Node(16, 2)], {"gpus_per_trial": 0.6}, 50, 9, (1, 0.6, 2)),
        ([Node(4, 2)], {"gpus_per_trial": 0}, 50, 9, (1, 0, 4)),
        ([Node(4, 0)], {"gpus_per_trial": 1}, 50, 9, (1, 1, 0)),
        ([Node(4, 0), Node(4, 0)], {"cpus_per_trial": 6}, 50, 9, (6, 0, 0)),
    ],
)
def test_shares_and_how_many_fit(nodes, asked, trials, fit, expected):
    share = choose_share(Resources(**asked), nodes, trials, lambda: fit)
    assert (share.cpus, share.gpus, share.slots(nodes)) == expected


def test_a_share_doubles_up_to_the_largest_node_and_keeps_its_threads():
    nodes = [Node(2, 0), Node(6, 0)]
    share = choose_share(Resources(), nodes, 50, int)
    doubled = [share.doubled(0, times, nodes) for times in range(5)]
    assert [each.cpus for each in doubled] == [1, 2, 4, 6, 6]
    assert {each.threads for each in doubled} == {1}


@pytest.mark.parametrize("gpus", [2, 3, 4, 8])
def test_no_gpu_is_idle_while_another_is_shared(gpus):
    nodes = [Node(4 * gpus, gpus)]
    for at_once in range(1, 4 * gpus + 1):
        resources = Resources(max_concurrent=at_once)
        share = choose_share(resources, nodes, 99, lambda: 9)
        whole = spare_gpus(resources, share, nodes, 99)
        filled = math.ceil((at_once - whole) / int(1 / share.gpus))  # Ray fills a GPU at a time
        assert whole + filled == min(gpus, at_once)


def test_lack_of_host_memory_displaces_other_trials_and_keeps_the_share_of_the_gpu():
    node = Node(16, 1)
    usual = choose_share(Resources(), [node], 50, lambda: 9)
    doubled = [usual.doubled(0, times, [node]) for times in range(4)]
    assert {each.gpus for each in doubled} == {0.25}
    beside = [min(3, int(node.cpus - each.cpus)) for each in doubled]
    assert beside == [3, 2, 0, 0]
    assert [each.weight(usual) for each in doubled] == [1, 2, 4, 4]


def test_the_largest_trial_decides_how_many_share_a_gpu():
    def packed(gpu_bytes=None, others=None, **training):
        models = {"dcap": {"embedding_size": [8, 64]}, **(others or {})}
        spec = load_spec(tiny(models, training=training))
        return trials_per_gpu(spec, prepare(spec.settings.data), gpu_bytes)

    assert packed(batch_size=4096) > 4 > packed(batch_size=[4096, 2**20])
    assert packed(4 * 2**30) < 4
    assert packed(2**40, {"catboost": {}}) == packed(2**40)  # trees take nothing from a GPU


def test_the_memory_estimate_covers_the_cached_rows_and_what_scoring_allocates():
    dataset = prepare(load_spec(tiny(data={"kind": "synthetic", "rows": 400_000})).settings.data)
    kinds = ("ids", "values", "labels")  # training reads no others row by row
    arrays = [each for kind in kinds for each in dataset.folder.glob(f"*.{kind}.npy")]
    assert mapped_bytes(dataset) == pytest.approx(sum(f.stat().st_size for f in arrays), rel=0.01)

    train, labels = Rows(dataset.train, torch.device("cpu")), dataset.validation.labels
    tracemalloc.start()
    orders = [train.order(0, epoch) for epoch in (0, 1)]
    logits = np.random.default_rng(0).normal(size=len(labels)).astype(np.float32)
    evaluate(labels, logits, None, seed=0, replicates=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(orders[0]) == len(dataset.train)
    assert working_bytes(dataset) == pytest.approx(peak, rel=0.3)
