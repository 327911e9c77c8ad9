"""Chooses the members of a blend that has only so many milliseconds."""

from collections.abc import Callable, Mapping, Sequence

# A finalist -> how many of its seeds are members. They are its first seeds, since picking the best
# ones would fit the noise of the validation rows.
SeedCounts = Mapping[str, int]
Costs = Mapping[str, Sequence[float]]  # a finalist -> each seed's milliseconds
_LEAST_MS = 1e-3


def total_ms(counts: SeedCounts, costs: Costs) -> float:
    return sum(sum(costs[key][:count]) for key, count in counts.items())


def affordable_seeds(
    start: SeedCounts, costs: Costs, budget: float, loss: Callable[[SeedCounts], float]
) -> SeedCounts:
    """Drops the seed that gains least for its time, until the rest fit. Then it fills the time that
    is left with those that gain most. The result is empty if no seed fits."""
    counts: SeedCounts = {key: count for key, count in start.items() if costs[key][0] <= budget}

    def changed(key: str, step: int) -> SeedCounts:
        whole = {**counts, key: counts.get(key, 0) + step}
        return {name: count for name, count in whole.items() if count}

    while counts and total_ms(counts, costs) > budget:
        now = loss(counts)
        prices = {
            key: (loss(changed(key, -1)) - now) / max(costs[key][count - 1], _LEAST_MS)
            for key, count in counts.items()
        }
        counts = changed(min(prices, key=prices.__getitem__), -1)
    while True:
        larger = (changed(key, 1) for key in costs if counts.get(key, 0) < len(costs[key]))
        options = [each for each in larger if total_ms(each, costs) <= budget]
        best = min([counts, *options] if counts else options, key=loss, default=counts)
        if best is counts:
            return counts
        counts = best
