"""Tables of other shapes than those of the main jobs, and their copies in each format."""

import gzip
import shutil

import duckdb
import geopandas as gpd
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import shapely

from bench.makers.words import phrases, skewed, vocabulary, with_nulls


def trips(path: str, rows: int) -> None:
    """Flat, with times, money, small codes and a random key."""
    random = np.random.default_rng(11)
    start = 1_704_067_200 + np.cumsum(random.integers(0, 3, rows)) + random.integers(0, 900, rows)
    miles = random.lognormal(0.7, 0.9, rows).round(2)
    columns = {
        "id": np.arange(rows),
        "token": pl.Series(np.frombuffer(random.bytes(16 * rows).hex().encode(), "S32").astype(str)),
        "start": pl.from_epoch(pl.Series(start)),
        "stop": pl.from_epoch(pl.Series(start + (miles * 240).astype(int))),
        "riders": with_nulls(random, pl.Series(random.poisson(0.5, rows) + 1), 0.04),
        "miles": miles,
        "from_zone": random.zipf(1.3, rows) % 265,
        "to_zone": random.zipf(1.2, rows) % 265,
        "payment": skewed(random, pl.Series(["card", "cash", "no charge", "dispute"]), rows),
        "fare": (3 + 3.5 * miles).round(1),
        "tip": np.where(random.random(rows) < 0.3, 0, miles * random.uniform(0.3, 1.2, rows)).round(2),
        "tolls": with_nulls(random, pl.Series(random.choice([6.94, 13.88], rows)), 0.9),
        "is_shared": random.random(rows) < 0.02,
    }
    pl.DataFrame(columns).write_parquet(path)


def ledger(path: str, rows: int) -> None:
    """The types that pandas and warehouses write: categories, decimals, local times, singles and unsigned integers."""
    random = np.random.default_rng(14)
    words = vocabulary(random, 3000).unique(maintain_order=True).to_arrow().cast(pa.string())
    cents = pa.array(random.lognormal(8, 2, rows).astype(int)).cast(pa.decimal128(19, 0))
    columns = {
        "id": np.arange(rows, dtype=np.uint64),
        "booked": pa.array(10**15 + np.cumsum(random.integers(0, 10**7, rows)), pa.timestamp("us", "Europe/Oslo")),
        "account": pa.DictionaryArray.from_arrays(random.integers(0, len(words), rows, np.int32), words),
        "kind": pa.DictionaryArray.from_arrays(random.integers(0, 6, rows, np.int32), words[:6]),
        "amount": cents.view(pa.decimal128(18, 2)),
        "balance": cents.take(random.permutation(rows)).view(pa.decimal128(38, 4)),
        "score": random.random(rows, np.float32),
    }
    pq.write_table(pa.table(columns), path)


def places(path: str, rows: int) -> None:
    """Nested, with structs, lists, and lists of structs."""
    random = np.random.default_rng(12)
    words = vocabulary(random, 20_000)

    def text(least: int, most: int, count: int = rows) -> pa.Array:
        return phrases(random, words, count, least, most).to_arrow().cast(pa.string())

    def codes(kinds: int, count: int) -> pa.Array:
        return skewed(random, words.head(kinds), count).to_arrow().cast(pa.string())

    tags, sources = (np.r_[0, np.cumsum(random.integers(least, 4, rows))] for least in (0, 1))
    source = {"dataset": codes(5, sources[-1]), "record": random.integers(0, 1 << 40, sources[-1])}
    address = {"street": text(2, 3), "number": random.integers(1, 400, rows), "town": codes(3000, rows)}
    columns = {
        "id": np.arange(rows),
        "names": pa.table({"primary": text(1, 4), "language": codes(9, rows)}).to_struct_array(),
        "confidence": random.random(rows),
        "tags": pa.ListArray.from_arrays(tags, codes(400, tags[-1])),
        "address": pa.table(address).to_struct_array(),
        "sources": pa.ListArray.from_arrays(sources, pa.table(source).to_struct_array().combine_chunks()),
    }
    pq.write_table(pa.table(columns), path, compression="zstd")


def rivers(path: str, rows: int) -> None:
    """Lines in lon/lat, most of them short and a few very long."""
    random = np.random.default_rng(13)
    words, counts = vocabulary(random, 20_000), np.minimum(random.lognormal(2.6, 1, rows).astype(int) + 2, 5000)
    owners = np.repeat(np.arange(rows), counts)
    walk = random.normal(0, 0.001, (len(owners), 2)).cumsum(axis=0)
    starts = np.column_stack([np.linspace(5, 25, rows), random.uniform(44, 54, rows)])
    vertices = (starts[owners] + walk - walk[np.cumsum(counts) - counts][owners]).round(7)
    columns = {
        "id": np.arange(rows, dtype=np.int32),
        "name": with_nulls(random, phrases(random, words, rows, 1, 3), 0.4).to_numpy(),
        "basin": skewed(random, words.head(60), rows).to_numpy(),
        "discharge": random.lognormal(1, 2, rows).round(3),
        "rank": random.integers(1, 9, rows, dtype=np.int32),
    }
    frame = gpd.GeoDataFrame(columns, geometry=shapely.linestrings(vertices, indices=owners), crs=4326)
    frame.to_parquet(path, compression="zstd", write_covering_bbox=True, row_group_size=100_000)


def copy(path: str, source: str) -> None:
    if path.endswith(".arrow"):
        pl.read_parquet(source).write_ipc(path, compat_level=pl.CompatLevel.oldest())
    elif path.endswith(".json"):
        duckdb.execute("copy (from read_parquet($1)) to $2 (format json, array true)", [source, path])
    elif path.endswith(".gz"):
        copy(plain := path.removesuffix(".gz"), source)
        with open(plain, "rb") as text, gzip.open(path, "wb", compresslevel=6) as file:
            shutil.copyfileobj(text, file)
    else:
        duckdb.execute(f"copy (from read_parquet($1)) to '{path}'", [source])
