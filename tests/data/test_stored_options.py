"""A study that goes on in its folder gets the data that it had."""

import numpy as np
import pytest

from data.options import TableOptions
from data.prepare import prepare
from data.stored_options import from_format_2, with_stored
from tests.data.tables import clicks, prepared, roles, sizes, write

NEW_IN_3 = {"trusted": True, "stored_fields": True, "split": {"min_positives"}}


def table():
    """Today's guesses differ from the stored roles in all of the added columns."""
    rows, random = clicks(400), np.random.RandomState(0)
    return rows.assign(
        n_visits=random.randint(5, size=400),
        os=random.randint(90, size=400),
        ts=1_700_000_000 + random.randint(10**6, size=400),
        request_id=[f"r{row // 4}" for row in range(400)],
        joined=rows.tags.str.replace("|", "^"),
        updated=rows.seen_at.str[:10] + " 00:00:00 UTC",
        row=[f"r{row}" for row in range(400)],
    )


STORED = {
    "categorical": ["user", "zip", "city", "n_visits", "request_id", "joined"],
    "numeric": ["price", "views", "os", "ts"],
    "multi_valued": ["tags"],
    "dates": ["seen_at", "updated"],
    "ignore": ["row", "day"],
}


@pytest.mark.parametrize("given", [{}, {"min_count": 3, "dates": ["seen_at"], "hash_buckets": 20}])
def test_the_sizes_of_a_stored_runs_fields_give_its_roles_again(tmp_path, given):
    for day in (0, 1):
        write(tmp_path / f"day={day}/part.csv", table()[day::2])
    given = given | {"split": {"by": "random"}}
    then = prepared(tmp_path, **given | STORED)
    block = TableOptions(path=str(tmp_path), label="click", **given).model_dump(exclude=NEW_IN_3)
    migrated = from_format_2(block, sizes(then))
    options = TableOptions(**migrated)
    assert migrated == options.model_dump()  # nothing is left to a default
    now = prepare(options)
    assert (roles(now), now.fingerprint, now.options) == (roles(then), then.fingerprint, options)


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"categorical": ["CITY"]},
        {"multi_valued": ["tags"], "value_separator": "|", "split": {"fractions": [0.6, 0.2, 0.2]}},
    ],
)
def test_a_file_that_names_some_roles_keeps_the_stored_others(csv, given):
    options = TableOptions(path=str(write(csv, table())), label="click", **given)
    stored = prepare(options).options
    assert with_stored(options, stored) == stored


def test_what_the_file_now_states_beats_what_was_stored():
    by_time = {"by": "time", "column": "day", "at": [1, 2]}
    stored = TableOptions(label="click", numeric=["a", "b"], split=by_time, buckets=4)
    options = with_stored(TableOptions(label="click", ignore=["A"], split={"by": "order"}), stored)
    assert (options.numeric, options.ignore, options.buckets) == (["b"], ["A"], 4)
    assert (options.split.by, options.split.column) == ("order", None)
    halves = TableOptions(label="click", split={"fractions": [0.5, 0.25, 0.25]})
    split = with_stored(halves, stored).split
    assert (split.column, split.at, split.fractions[0]) == ("day", None, 0.5)


def test_a_refit_on_new_rows_keeps_the_guessed_roles_and_passes_over_new_columns(csv, tmp_path):
    study = prepared(csv, table())
    newer = write(tmp_path / "new.csv", table().assign(price=1, extra="x").drop(columns="row"))
    refit = prepare(study.options.model_copy(update={"path": str(newer)}), like=study.encoder)
    assert roles(refit) == roles(study) and len(refit.train) == 400
    assert sizes(refit)["joined"] == 5
