"""How a node's fault is told from a trial's. test_clusters.py has the same on a real cluster."""

import platform

from study.scheduling.blame import Blame
from study.scheduling.inspection import LIBRARIES, Inspection, inspect_node, versions
from tests.study.studies import trial_of

TRIAL = trial_of()


def trial(number, model="dcap"):
    return TRIAL.model_copy(update={"trial": number, "model": model})


def moved(blame, number):
    """The trial fails on one node and runs on another. Returns the nodes found faulty."""
    assert not blame.failed(trial(number), "bad")
    assert blame.nodes_tried(number) == {"bad"}
    return blame.ran_well(trial(number), "good")


def test_three_failures_in_a_row_that_run_elsewhere_show_a_faulty_node():
    blame = Blame()
    assert [moved(blame, number) for number in (1, 2, 3)] == [[], [], ["bad"]]


def test_a_node_that_fails_now_and_then_is_kept():
    blame = Blame()
    for number in range(0, 30, 3):
        assert moved(blame, number) == moved(blame, number + 1) == []
        blame.ran_well(trial(number + 2), "bad")


def test_trees_that_run_well_do_not_clear_a_node_on_which_networks_fail():
    blame, found = Blame(), []
    for number in (1, 2, 3):
        blame.ran_well(trial(10 + number, "lightgbm"), "bad")
        found += moved(blame, number)
    assert found == ["bad"]


def test_configurations_that_fail_everywhere_are_no_nodes_fault():
    blame = Blame()
    for number in range(1, 6):
        blame.ran_well(trial(10 + number), "good")
        assert not blame.failed(trial(number), "bad")
        assert blame.failed(trial(number), "good")
    assert moved(blame, 6) == []


def test_a_failure_on_a_second_unproven_node_does_not_settle_it():
    blame = Blame()
    assert [blame.failed(trial(1), node) for node in "abc"] == [False, False, True]


def test_an_inspection_names_every_difference():
    drivers = versions(LIBRARIES)
    assert inspect_node(drivers, try_gpus=False) == Inspection()
    drivers |= {"Python": "3.11.999", "no-such-trees": "4.7.0"}
    assert inspect_node(drivers, try_gpus=False).problem == (
        f"Python is {platform.python_version()} there and 3.11.999 on the driver, "
        "no-such-trees is not installed there and 4.7.0 on the driver"
    )
