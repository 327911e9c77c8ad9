"""Times the product's DCAP training step beside plain PyTorch's.

python -m benchmarks.step [--only TEXT] [--rounds N] [--device cuda]
"""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import zip_longest

import torch

from benchmarks.peak_memory import peak_bytes
from benchmarks.timing import MarkdownTable, describe_machine, interleaved, timed
from benchmarks.workloads import BATCH, CRITEO, CRITEO_OPTIONS, MOVIELENS, Steps, Workload
from reports.wording.phrases import counted
from study.training.gpus import find_gpus

PRODUCTS = ("inner", "outer", "kernel")
TURN_SECONDS = 0.25
_SQUARE = {"cpu": 1024, "cuda": 4096}

# name -> the workload, and the speed-up that it should reach on the CPU
Cases = dict[str, tuple[Workload, float | None]]

MEMORY_CASE = "Criteo, inner, no attention dropout"
CASES: Cases = {
    **{
        f"MovieLens, size {size}, {product}": (
            Workload(MOVIELENS, {"embedding_size": size, "product": product}),
            target,
        )
        for size, target in ((16, 4), (32, None), (64, 2))
        for product in PRODUCTS
    },
    MEMORY_CASE: (Workload(CRITEO, CRITEO_OPTIONS), 5),
    **{
        f"Criteo, {product}": (Workload(CRITEO, {"dropout": 0.2, "product": product}), None)
        for product in PRODUCTS
    },
}
GPU_CASES = {
    f"size {size}, {layers} layers, {counted(heads, 'head')}": Workload(
        MOVIELENS, {"embedding_size": size, "layers": layers, "heads": heads}
    )
    for size, layers, heads in ((16, 2, 4), (64, 2, 4), (64, 5, 1), (64, 5, 16))
}
GPU_HEADINGS = ("DCAP", "plain ms", "ours ms", "speed-up", "ours with TF32, ms")
GPU_ROUNDS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the cases whose name contains this")
    parser.add_argument("--rounds", type=int, default=5, help="turns that each side takes")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--precision", default="float32", choices=["float32", "tf32", "bfloat16"])
    arguments = parser.parse_args()
    if arguments.device == "cuda" and (problem := find_gpus(1).problem):
        parser.error(problem)
    torch.set_num_threads(1)

    print(describe_machine(arguments.device), f"batch {BATCH}, {arguments.precision}\n", sep=", ")
    cases = {name: case for name, case in CASES.items() if arguments.only.lower() in name.lower()}
    print_times(cases, arguments.rounds, arguments.device, arguments.precision)
    if MEMORY_CASE in cases:
        print_memory(cases[MEMORY_CASE][0], arguments.device, arguments.precision)


def print_times(cases: Cases, rounds: int, device: str, precision: str) -> None:
    headings = ("plain ms", "ours ms", "speed-up", "target", "products ms", "ours / products")
    table = MarkdownTable("step".ljust(len(MEMORY_CASE)), *headings)
    digits = 1 if device == "cpu" else 2
    for name, (workload, target) in cases.items():
        plain, ours, limit = measure(workload, rounds, device, precision)
        goal = f"{target}×" if target and device == "cpu" else ""
        *times, limit_ms = (f"{1000 * seconds:.{digits}f}" for seconds in (plain, ours, limit))
        ratio, overhead = f"{plain / ours:.1f}×", f"{ours / limit:.2f}×"
        table.row(name, *times, ratio, goal, limit_ms, overhead)


def print_gpu_table(device: str) -> None:
    """The table that docs/results.md gives for a GPU."""
    first, *others = GPU_HEADINGS
    table = MarkdownTable(first.ljust(max(map(len, GPU_CASES))), *others)
    for name, workload in GPU_CASES.items():
        sides = [workload.plain(device), workload.ours(device)]
        sides.append(workload.ours(device, precision="tf32"))
        plain, ours, tf32 = (1000 * each for each in _step_seconds(sides, GPU_ROUNDS, device))
        table.row(name, f"{plain:.2f}", f"{ours:.2f}", f"{plain / ours:.1f}×", f"{tf32:.2f}")


def print_memory(workload: Workload, device: str, precision: str) -> None:
    plain, ours = (
        peak_bytes(partial(side, device, precision=precision), device)
        for side in (workload.plain, workload.ours)
    )
    print(
        f"\nPeak memory for {MEMORY_CASE}: plain {plain / 1e6:,.0f} MB, "
        f"ours {ours / 1e6:,.0f} MB, which is {ours / plain:.0%} (target: 40%)"
    )


def measure(
    workload: Workload, rounds: int, device: str, precision: str
) -> tuple[float, float, float]:
    """Seconds for a plain step, for ours, and for the step's matrix products at the best rate."""
    sides = [workload.plain(device, precision), workload.ours(device, precision=precision)]
    plain, ours, *squares = _step_seconds(sides, rounds, device, *_square_products(device))
    flops_per_second = 2 * _SQUARE[device] ** 3 / min(squares)
    return plain, ours, workload.matrix_flops() / flops_per_second


def _step_seconds(
    sides: list[Steps], rounds: int, device: str, *others: Callable[[], object]
) -> list[float]:
    """The time of one step of each side, and then of each other piece of work."""
    counts = [_steps_in_a_turn(train, device) for train in sides]
    turns = [partial(train, count) for train, count in zip(sides, counts, strict=True)]
    times = interleaved([*turns, *others], rounds, device)
    return [seconds / count for seconds, count in zip_longest(times, counts, fillvalue=1)]


def _steps_in_a_turn(train: Steps, device: str) -> int:
    train(2)  # these allocate the optimizer's state, and on a GPU capture the graph
    return max(1, round(TURN_SECONDS / timed(partial(train, 1), device)))


def _square_products(device: str) -> list[Callable[[], object]]:
    """One large product by each of torch's libraries: MKL is not the faster on every processor."""
    x = torch.randn(_SQUARE[device], _SQUARE[device], device=device)
    products: list[Callable[[], object]] = [partial(torch.mm, x, x)]
    if device == "cpu" and torch.backends.mkldnn.is_available():
        products.append(partial(torch._C._nn.mkldnn_linear, x.to_mkldnn(), x.to_mkldnn()))
    return products


if __name__ == "__main__":
    main()
