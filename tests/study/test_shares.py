import pytest

from data.prepare import prepare
from study.scheduling.shares import Node, choose_share
from study.spec.load import load_spec
from study.spec.sections import Resources
from study.training.footprint import mapped_bytes, trials_per_card, working_bytes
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
    doubled = [share.doubled(times, nodes) for times in range(5)]
    assert [each.cpus for each in doubled] == [1, 2, 4, 6, 6]
    assert {each.threads for each in doubled} == {1}


def test_the_largest_trial_decides_how_many_share_a_card():
    def packed(**training):
        spec = load_spec(tiny({"dcap": {"embedding_size": [8, 64]}}, training=training))
        return trials_per_card(spec, prepare(spec.settings.data))

    assert packed(batch_size=4096) > 4 > packed(batch_size=[4096, 2**20])


def test_the_memory_estimate_counts_the_rows():
    dataset = prepare(load_spec(tiny()).settings.data)
    assert mapped_bytes(dataset) == 3000 * (len(dataset.fields) + 1)  # a byte per id and label
    assert working_bytes(dataset) == 2400 * 8 + 300 * 96
