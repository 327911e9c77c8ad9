"""How a node's fault is told from a trial's. test_clusters.py has the same on a real cluster."""

import platform

from study.scheduling.on_ray.inspection import LIBRARIES, Inspection, inspect_node, versions
from study.scheduling.on_ray.retries import NodeFaults
from tests.study.studies import trial_of

TRIAL = trial_of()


def trial(number, model="dcap"):
    return TRIAL.model_copy(update={"trial": number, "model": model})


def moved(faults, number):
    """The trial fails on one node and runs on another. Returns the nodes found faulty."""
    assert not faults.failed(trial(number), "bad")
    assert faults.nodes_tried(number) == {"bad"}
    return faults.ran_well(trial(number), "good")


def test_three_failures_in_a_row_that_run_elsewhere_show_a_faulty_node():
    faults = NodeFaults()
    assert [moved(faults, number) for number in (1, 2, 3)] == [[], [], ["bad"]]


def test_a_node_that_fails_now_and_then_is_kept():
    faults = NodeFaults()
    for number in range(0, 30, 3):
        assert moved(faults, number) == moved(faults, number + 1) == []
        faults.ran_well(trial(number + 2), "bad")


def test_trees_that_run_well_do_not_clear_a_node_on_which_networks_fail():
    faults, found = NodeFaults(), []
    for number in (1, 2, 3):
        faults.ran_well(trial(10 + number, "lightgbm"), "bad")
        found += moved(faults, number)
    assert found == ["bad"]


def test_configurations_that_fail_everywhere_are_no_nodes_fault():
    faults = NodeFaults()
    for number in range(1, 6):
        faults.ran_well(trial(10 + number), "good")
        assert not faults.failed(trial(number), "bad")
        assert faults.failed(trial(number), "good")
    assert moved(faults, 6) == []


def test_a_failure_on_a_second_unproven_node_does_not_settle_it():
    faults = NodeFaults()
    assert [faults.failed(trial(1), node) for node in "abc"] == [False, False, True]


def test_an_inspection_names_every_difference():
    drivers = versions(LIBRARIES)
    assert inspect_node(drivers, try_gpus=False) == Inspection()
    drivers |= {"Python": "3.11.999", "no-such-trees": "4.7.0"}
    assert inspect_node(drivers, try_gpus=False).problem == (
        f"Python is {platform.python_version()} there and 3.11.999 on the driver, "
        "no-such-trees is not installed there and 4.7.0 on the driver. "
        "Every node needs the driver's Python and libraries"
    )
