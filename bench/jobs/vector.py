"""Shapefile, GeoPackage and FlatGeobuf to GeoParquet. Every contestant writes zstd and a covering."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.harness import MB, PEERS_PYTHON, Call, Comparison, compare, made
from bench.jobs.layout import layer

ROWS = 2_000_000


def exported(extension: str) -> Path:
    folder = made(f"footprints-{extension}", "peers.gdal.export", layer("footprints", ROWS), f"footprints.{extension}")
    return folder / f"footprints.{extension}"


def convert(extension: str, rounds: int) -> bool:
    source = exported(extension)
    job = Comparison(
        title=f"{ROWS:,} footprints from .{extension}",
        ours=lambda output: ["convert", str(source), str(output)],
        peers={
            "GDAL": lambda output: Call("peers.gdal.convert", [source, output]),
            "DuckDB 1.5": lambda output: Call("peers.duckdb_spatial.convert", [source, output], PEERS_PYTHON),
        },
        ratio=2,
        most_rss=256 * MB,
        agree=lambda ours, theirs: Call("agreement.same_shapes", [ours, theirs]),
    )
    return compare(job, rounds)[0]


JOBS: dict[str, Callable[[int], bool]] = {name: partial(convert, name) for name in ["shp", "shp.zip", "gpkg", "fgb"]}
