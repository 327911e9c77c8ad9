"""Generated clicks that depend on pairs of fields, which a linear model can't learn."""

import numpy as np
import pandas as pd

from data.encoding.rules import Category, Recipe
from data.options import SyntheticOptions
from data.reading.columnar import FrameReader
from data.reading.table import Layout
from data.sources import DataSource, fixed

_CONTEXT = {
    "device": ["phone", "tablet", "desktop", "tv"],
    "placement": ["feed", "search", "banner", "sidebar", "email", "video"],
    "daypart": ["morning", "afternoon", "evening", "night"],
}
# The planted pairs, and the standard deviation that each adds to the logit.
_PAIRS = {("user", "item"): 1.3, ("device", "placement"): 1.0, ("item", "daypart"): 0.7}
_RANK = 2
_MAIN_EFFECT = 0.25


def generate_clicks(options: SyntheticOptions) -> pd.DataFrame:
    """The raw rows: user, item, device, placement, daypart and click."""
    random = np.random.RandomState(0)  # its stream is the same in every NumPy
    names = {
        "user": [f"u{number}" for number in range(options.users)],
        "item": [f"i{number}" for number in range(options.items)],
        **_CONTEXT,
    }
    # The effects are drawn first, so that they don't depend on the number of rows.
    effects = {name: random.normal(0, _MAIN_EFFECT, len(values)) for name, values in names.items()}
    tastes = {
        pair: [random.normal(size=(len(names[name]), _RANK)) for name in pair] for pair in _PAIRS
    }
    codes = {name: random.randint(len(values), size=options.rows) for name, values in names.items()}
    logit = sum((effects[name][codes[name]] for name in names), np.full(options.rows, -0.6))
    for pair, strength in _PAIRS.items():
        # Centred, so that a pair tells nothing through either field alone.
        left, right = (
            ((taste - taste.mean(0)) / taste.std(0))[codes[name]]
            for name, taste in zip(pair, tastes[pair], strict=True)
        )
        logit += strength * (left * right).sum(1) / np.sqrt(_RANK)
    frame = pd.DataFrame({name: pd.array(names[name]).take(codes[name]) for name in names})
    return frame.assign(click=(random.logistic(size=options.rows) < logit).astype(int))


def synthetic_source(options: SyntheticOptions) -> DataSource:
    table = FrameReader(generate_clicks(options))
    features = [fixed(Recipe(name=n, column=n, rule=Category())) for n in table.columns[:-1]]
    return DataSource(
        [table],
        Layout(table.columns),
        "click",
        features,
        options.seed,
        group="user",
        screen_for_copies=False,
    )
