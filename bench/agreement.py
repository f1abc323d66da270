"""Checks that two contestants wrote the same thing."""

import pyarrow.parquet as pq


def same_table(ours: str, theirs: str) -> None:
    """The same values in the same order. Types may differ where a safe cast makes them equal."""
    expected, actual = pq.read_table(theirs), pq.read_table(ours)
    if not actual.equals(expected.cast(actual.schema)):
        raise SystemExit(f"{ours} and {theirs} differ")
