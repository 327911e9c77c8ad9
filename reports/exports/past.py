"""What the past was worth, as tables."""

from reports.analysis.past import PastWorth
from reports.exports.listing import Entry, Listing, listing
from reports.wording import phrases


def past_tables(worth: PastWorth) -> list[Listing]:
    gains = (
        {
            "On test": Entry(phrases.METRICS[metric]),
            "With the past": Entry(phrases.mean_and_sd(gain.with_past), gain.with_past.mean),
            "Without": Entry(phrases.mean_and_sd(gain.without), gain.without.mean),
            "Difference": Entry(
                f"{phrases.signed(gain.difference.estimate)} ({phrases.span(gain.difference)})",
                gain.difference.estimate,
            ),
        }
        for metric, gain in worth.gains.items()
    )
    keys = (
        {"Field": Entry(name), "Validation AUC lost": Entry(phrases.mean_and_sd(loss), loss.mean)}
        for name, loss in worth.importance.items()
    )
    return [
        listing(
            "past",
            f"{worth.model} with and without the past, on the same seeds, with 95% intervals. Its "
            "settings were chosen with the past, so others may do better without it.",
            gains,
        ),
        listing(
            "past_keys",
            f"What {worth.model} loses when a key's past is shuffled between rows. Keys that hold "
            "the same information make up for each other.",
            keys,
        ),
    ]
