"""Check the report's statistics on simulated grids and predictions whose truth is known.

    python -m benchmarks.statistics

Exits with status 1 if a rate misses its target.
"""

import argparse
import sys

from benchmarks.statistics import Check, axes, finalists, four_axes

# The module of each part on grids, and how many times fewer runs it gets.
GRIDS = {"axes": (axes, 2), "four-axes": (four_axes, 8)}


def run_scenario(scenario: axes.Scenario | four_axes.Scenario, runs: int) -> bool:
    rates = scenario.rates(runs)
    *shares, count = rates
    met = scenario.is_met_by(rates)
    row = [scenario.name, *(f"{share:.1%}" for share in shares), f"{count:.2f}"]
    print(f"| {' | '.join(row)} |{'' if met else ' MISSED'}", flush=True)
    return met


def run_check(check: Check, runs: int) -> bool:
    runs = max(1, runs // check.cost)
    rates = check.rates(runs)
    met = bool(check.low <= rates.min() and rates.max() <= check.high)
    shown = ", ".join(f"{rate:.1%}" for rate in rates) + ("" if met else " MISSED")
    print(f"| {check.name} | {runs} | {shown} | {check.low:.0%} to {check.high:.0%} |", flush=True)
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=4000, help="simulated studies per check")
    parser.add_argument("--only", default="", help="run the checks whose name holds this text")
    parser.add_argument("--part", choices=[*GRIDS, "finalists"], help="run this part only")
    options = parser.parse_args()
    met = []
    for module, cost in (each for name, each in GRIDS.items() if options.part in (None, name)):
        headers = ["grid", *(name.replace("_", " ") for name in module.Rates._fields)]
        print(f"\n| {' | '.join(headers)} |\n{'|---' * len(headers)}|")
        chosen = (scenario for scenario in module.scenarios() if options.only in scenario.name)
        met += [run_scenario(scenario, max(1, options.runs // cost)) for scenario in chosen]
    if options.part in (None, "finalists"):
        print("\n| check | runs | rate | target |\n|---|---|---|---|")
        checks = (check for check in finalists.checks() if options.only in check.name)
        met += [run_check(check, options.runs) for check in checks]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
