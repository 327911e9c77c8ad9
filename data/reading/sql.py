"""Runs DuckDB's functions over a column of cells."""

import os
import threading
from functools import cache
from typing import Any

import duckdb
import pyarrow as pa

# A fork waits for the running query, or the child would inherit DuckDB's locks while they are held.
_TURN = threading.Lock()
if hasattr(os, "register_at_fork"):  # Windows doesn't fork
    os.register_at_fork(
        before=_TURN.acquire, after_in_parent=_TURN.release, after_in_child=_TURN.release
    )


def query(sql: str, cells: pa.Array | None = None, **parameters: Any) -> list[pa.Array]:
    """Returns the columns of a query's result. The query sees `cells` as column v of `cells`."""
    with _TURN, _database().cursor() as db:
        if cells is not None:
            db.register("cells", pa.table({"v": cells}))
        result = db.sql(sql, params=parameters).to_arrow_table()
    return [column.combine_chunks() for column in result.columns]


@cache
def _database() -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    return db.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'")
