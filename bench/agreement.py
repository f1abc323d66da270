"""Checks that two contestants wrote the same thing."""

import pyarrow.compute as pc
import pyarrow.parquet as pq


def same_table(ours: str, theirs: str) -> None:
    """The same values in the same order. Types may differ where a safe cast makes them equal."""
    expected, actual = pq.read_table(theirs), pq.read_table(ours)
    if not actual.equals(expected.cast(actual.schema)):
        raise SystemExit(f"{ours} and {theirs} differ")


def same_rows(ours: str, theirs: str, columns: list[str]) -> None:
    """The same rows in any order, but that a peer which stops at a FLOAT covering may have one in 10,000 more."""
    actual, expected = (pq.read_table(path, columns=columns, arrow_extensions_enabled=False) for path in (ours, theirs))
    expected = expected.cast(actual.schema)
    shared = expected.filter(pc.is_in(expected[columns[0]], actual[columns[0]]))
    if not actual.sort_by(columns[0]).equals(shared.sort_by(columns[0])) or len(expected) > 1.0001 * len(actual):
        raise SystemExit(f"{ours} and {theirs} differ")
