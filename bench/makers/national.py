"""A national dataset of points: 48 files, one for each state, each in Hilbert order."""

import os
import subprocess

import duckdb
import geopandas as gpd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench.harness import MARQUET
from bench.makers.text import asset_table

COLUMNS, ROWS = 8, 6
WEST, SOUTH, WIDTH, HEIGHT = -124.0, 26.0, 7.0, 3.7


def table(rows: int) -> gpd.GeoDataFrame:
    random = np.random.default_rng(5)
    frame = asset_table(rows).drop("lon", "lat").to_pandas(use_pyarrow_extension_array=True)
    for name in ["efficiency", "tilt", "azimuth", "cost_musd", "land_acres", "queue_mw"]:
        frame[name] = random.lognormal(2, 1, rows).round(3)
    frame["units"], frame["queue_position"] = random.poisson(4, rows), random.integers(0, 50_000, rows)
    # Half of the points are spread evenly, and half lie round towns.
    towns = random.random((3000, 2))[random.integers(0, 3000, rows)] + random.normal(0, 0.004, (rows, 2))
    place = np.where(random.random((rows, 1)) < 0.5, random.random((rows, 2)), towns % 1) * [COLUMNS, ROWS]
    frame["state"] = [f"S{number:02}" for number in place[:, 0].astype(int) * ROWS + place[:, 1].astype(int)]
    x, y = (WEST + WIDTH * place[:, 0]).round(6), (SOUTH + HEIGHT * place[:, 1]).round(6)
    return gpd.GeoDataFrame(frame, geometry=gpd.points_from_xy(x, y), crs=4326)


def dataset(path: str, rows: int) -> None:
    """The same rows under `pyarrow/`, `duckdb/` and `marquet/`, each in its writer's default layout with zstd."""
    for writer in ["pyarrow", "duckdb", "marquet"]:
        os.makedirs(f"{path}/{writer}")
    for state, part in table(rows).groupby("state"):
        first = f"{path}/pyarrow/{state}.parquet"
        part.iloc[part.hilbert_distance().argsort()].to_parquet(
            first, index=False, compression="zstd", write_covering_bbox=True
        )
        subprocess.run([MARQUET, "convert", first, f"{path}/marquet/{state}.parquet", "--quiet"], check=True)
        # DuckDB declares no covering by itself, so the rows go in as plain columns, with the `geo` key beside them.
        rows_of_state: pa.Table = pq.read_table(first, arrow_extensions_enabled=False)
        key = pq.read_metadata(first).metadata[b"geo"].decode().replace("'", "''")
        plain = rows_of_state.cast(pa.schema([field.remove_metadata() for field in rows_of_state.schema]))
        database = duckdb.connect()
        database.register("state", plain)
        database.execute(
            f"copy state to '{path}/duckdb/{state}.parquet' (compression zstd, kv_metadata {{geo: '{key}'}})"
        )
