"""Checks that two contestants wrote the same thing."""

import re
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import shapely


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


def boxes(path: str) -> np.ndarray:
    batches = pq.ParquetFile(path, arrow_extensions_enabled=False).iter_batches(columns=["geometry"])
    return np.concatenate([shapely.bounds(shapely.from_wkb(batch[0])) for batch in batches])


def same_shapes(ours: str, theirs: str) -> None:
    """The same ids, in any order, with boxes that agree to a millimetre or less."""
    actual, expected = (boxes(path)[np.argsort(pq.read_table(path, columns=["id"])[0])] for path in (ours, theirs))
    if actual.shape != expected.shape or np.abs(actual - expected).max() > 1e-8:
        raise SystemExit(f"{ours} and {theirs} differ")


def share_read(path: str) -> float:
    """The share of equal groups that a small box round one of the rows meets. It judges the order alone.

    Where groups happen to end moves the figure by some percent, so it is a mean over many numbers of groups.
    """
    bounds, shares = boxes(path), []
    reach = (bounds[:, 2:].max(axis=0) - bounds[:, :2].min(axis=0)) / 200
    centres = bounds[np.argsort(bounds[:, 0])[:: max(1, len(bounds) // 5000)], None, :2]
    for groups in range(20, 300, 7):
        starts = np.arange(groups) * len(bounds) // groups
        least, most = np.minimum.reduceat(bounds[:, :2], starts), np.maximum.reduceat(bounds[:, 2:], starts)
        shares.append(((least <= centres + reach) & (most >= centres - reach)).all(axis=2).mean())
    return float(np.mean(shares))


def same_dataset(ours: str, theirs: str, order: list[str]) -> None:
    """The same rows under the same keys, in any order."""
    actual, expected = (pl.from_arrow(ds.dataset(path, partitioning="hive").to_table()) for path in (ours, theirs))
    assert isinstance(actual, pl.DataFrame) and isinstance(expected, pl.DataFrame)
    if not actual.sort(order).equals(expected.select(actual.columns).cast(actual.schema).sort(order)):
        raise SystemExit(f"{ours} and {theirs} differ")


def same_items(ours: str, theirs: str) -> None:
    """The same ids with the same links to two assets, of which one appears late."""

    def hrefs(path: str) -> list[object]:
        source = f"read_json('{path}', sample_size = -1)" if path.endswith("json") else f"'{path}'"
        return list(
            duckdb.execute(f"select id, assets.B02.href, assets.preview.href from {source} order by id").fetchall()
        )

    if hrefs(ours) != hrefs(theirs):
        raise SystemExit(f"{ours} and {theirs} differ")


def same_ids(ours: str, theirs: str) -> None:
    """The same values of `id` in any order, in files of any format."""

    def ids(path: str) -> list[int]:
        if path.endswith(".arrow"):
            return sorted(pl.read_ipc(path, columns=["id"])["id"])
        if ".geojson" in path:
            return sorted(map(int, re.findall(rb'"id": ?(\d+)', Path(path).read_bytes())))
        source = f"read_csv('{path}', max_line_size = 10000000)" if ".csv" in path else f"'{path}'"
        return sorted(int(row[0]) for row in duckdb.execute(f"select id from {source}").fetchall())

    if not (written := ids(ours)) or written != ids(theirs):
        raise SystemExit(f"{ours} and {theirs} differ")
