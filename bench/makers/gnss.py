"""GNSS observations shaped like EarthScope's: a row for each station, epoch, satellite and signal."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FIRST_DAY = np.datetime64("2025-07-20", "ms").astype(np.int64)
DAY, EPOCHS = 86_400_000, 5760
SIGNALS = {"G": (32, ["1C", "1W", "2W", "2L", "5Q"]), "R": (24, ["1C", "2C", "2P"]), "E": (30, ["1C", "5Q", "7Q"])}
STATIONS = 10
BATCH_ROWS = 65_536


def observations(station: int, day: int) -> pa.Table:
    """One station's day, in the order of time: about 500,000 rows."""
    random = np.random.default_rng([station, day])
    tracks = [
        (system, satellite, code)
        for system, (satellites, codes) in SIGNALS.items()
        for satellite in range(1, satellites + 1)
        for code in codes
    ]
    systems, satellites, codes = (np.array(part) for part in zip(*tracks, strict=True))
    start = satellites * 2.4 + np.array([ord(system) for system in systems]) + station + day
    height = np.sin(np.arange(EPOCHS)[:, None] * 4 * np.pi / EPOCHS + start)
    epoch, track = np.nonzero(height > 0.66)
    rows, height = len(epoch), height[epoch, track]
    distance = 3.2e7 - 1.2e7 * height
    columns = {
        "timestamp": pa.array(FIRST_DAY + day * DAY + epoch * (DAY // EPOCHS), pa.timestamp("ms", "UTC")),
        "satellite": satellites.astype(np.uint8)[track],
        "obs_code": pa.array(codes).take(track),
        "range": pa.array((distance + random.normal(0, 0.5, rows)).round(3), mask=random.random(rows) < 0.002),
        "phase": pa.array((distance / 0.19 + random.normal(0, 0.02, rows)).round(3), mask=random.random(rows) < 0.01),
        "snr": ((height * 50 + random.normal(0, 1.5, rows)) * 4).round().astype(np.float32) / 4,
        "slip": pa.array(np.ones(rows, np.uint16), mask=random.random(rows) > 0.005),
        "flags": pa.array(random.integers(0, 4, rows, np.uint16), mask=random.random(rows) > 0.02),
        "fcn": np.where(systems == "R", satellites % 14 - 7, 0).astype(np.int8)[track],
        "system": pa.array(systems).take(track),
        "igs": pa.repeat(f"AC{station:02}00USA", rows),
    }
    return pa.table(columns)


def responses(rows: int) -> Iterator[pa.Table]:
    """Day by day, with each day's stations in the order in which their requests happen to end."""
    day = 0
    while rows > 0:
        for station in np.random.default_rng(day).permutation(STATIONS):
            table = observations(int(station), day).slice(0, max(rows, 0))
            rows -= len(table)
            yield table
        day += 1


def stream(path: str, rows: int, is_shuffled: bool) -> None:
    table = pa.concat_tables(responses(rows))
    if is_shuffled:
        table = table.take(np.random.default_rng(1).permutation(rows))
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=BATCH_ROWS)


def station_days(path: str, stations: int, days: int) -> None:
    Path(path).mkdir()
    for station, day in itertools.product(range(stations), range(days)):
        table = observations(station, day)
        with pa.ipc.new_file(f"{path}/{station}-{day}.arrow", table.schema) as writer:
            writer.write_table(table)


def scattered(path: str, rows: int, keys: int) -> None:
    table = pa.concat_tables(responses(rows))
    pq.write_table(table.append_column("cell", [np.random.default_rng(2).integers(0, keys, rows)]), path)


def small_files(path: str, files: int, rows: int) -> None:
    """Every tenth file lacks a column, and every seventh has a narrower type."""
    Path(path).mkdir()
    table = pa.concat_tables(responses(files * rows))
    for file in range(files):
        part = table.slice(file * rows, rows).drop_columns(["flags"] if file % 10 == 9 else [])
        if file % 7 != 6:
            part = part.set_column(1, "satellite", part["satellite"].cast(pa.uint16()))
        pq.write_table(part, f"{path}/{file:05}.parquet", compression="zstd")
