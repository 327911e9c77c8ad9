"""The nodes that a Ray cluster has, and those that its autoscaler may add."""

from collections.abc import Mapping

import ray
from ray._private.state import state

from study.scheduling.shares import Node

# KubeRay writes "no limit" as -1 or as the largest integer.
_MOST_NODES = 1000
UNKNOWN = Node(0, 0)


def present_nodes() -> list[Node]:
    return [_node(each["Resources"]) for each in ray.nodes() if each["Alive"]]


def possible_nodes() -> list[Node]:
    """The cluster at its largest; empty without an autoscaler."""
    config = state.get_cluster_config()
    return [
        _node(group.resources)
        for group in (config.node_group_configs if config else [])
        for _ in range(group.max_count if 0 <= group.max_count < _MOST_NODES else _MOST_NODES)
    ]


def _node(resources: Mapping[str, float]) -> Node:
    return Node(resources.get("CPU", 0), resources.get("GPU", 0))
