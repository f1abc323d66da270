"""STAC and GeoJSON to GeoParquet, and back."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from bench.harness import DATA, MB, PEERS_PYTHON, Call, Comparison, compare, made, marquet, verdict
from bench.jobs.layout import layer

ITEMS = 20_000


def items(count: int) -> Path:
    return made(f"items-{count}.ndjson", "makers.stac.lines", count)


def converted(name: str, command: str, source: Path) -> Path:
    marquet([command, source, DATA / name, "--overwrite"])
    return DATA / name


def peer(function: str, source: Path, python: Path | None = None) -> Callable[[Path], Call]:
    return lambda output: Call(f"peers.{function}", [source, output], python)


def to_parquet(rounds: int) -> bool:
    source = items(ITEMS)
    job = Comparison(
        title=f"STAC to GeoParquet: {ITEMS:,} items, {source.stat().st_size // MB} MB",
        ours=lambda output: ["convert", str(source), str(output)],
        peers={
            "DuckDB, as plain JSON": peer("duckdb.json_to_parquet", source),
            "rustac": peer("stac.rustac_convert", source),
            "stac-geoparquet": peer("stac.python_to_parquet", source),
        },
        ratio=3,
        most_rss=300 * MB,
        agree=lambda ours, theirs: Call("agreement.same_items", [ours, theirs]),
    )
    is_met, small = compare(job, rounds)
    with tempfile.TemporaryDirectory(dir=DATA) as scratch:
        large = marquet(["convert", items(10 * ITEMS), Path(scratch) / "out.parquet"])
    print(
        f"  ten times the items: {large.seconds:.2f} s, {large.peak_rss / MB:.0f} MB against {small.peak_rss / MB:.0f}"
    )
    is_flat = large.peak_rss < min(1.25 * small.peak_rss, 300 * MB)
    return verdict("the same memory, within a quarter", is_flat) and is_met


def way_back(rounds: int) -> bool:
    source = converted("items.parquet", "convert", items(ITEMS))
    job = Comparison(
        title=f"GeoParquet to STAC: {ITEMS:,} items",
        ours=lambda output: ["convert", str(source), str(output), "--to", "stac"],
        peers={
            "DuckDB, as plain JSON": peer("duckdb.parquet_to_json", source),
            "rustac": peer("stac.rustac_convert", source),
            "stac-geoparquet": peer("stac.python_to_json", source),
        },
        ratio=2,
        most_rss=300 * MB,
        agree=lambda ours, theirs: Call("agreement.same_items", [ours, theirs]),
        extension="ndjson",
    )
    return compare(job, rounds)[0]


def geojson(rounds: int) -> bool:
    footprints = converted("footprints-lon-lat.parquet", "prepare", layer("footprints", 500_000))
    source = made("footprints.geojson", "makers.stac.feature_collection", footprints)
    job = Comparison(
        title=f"GeoJSON to GeoParquet: 500,000 footprints, {source.stat().st_size // MB} MB",
        ours=lambda output: ["convert", str(source), str(output)],
        peers={
            "DuckDB, ST_Read": peer("duckdb_spatial.convert", source, PEERS_PYTHON),
            "GDAL": peer("gdal.convert", source, PEERS_PYTHON),
        },
        ratio=2,
        most_rss=300 * MB,
        agree=lambda ours, theirs: Call("agreement.same_shapes", [ours, theirs]),
    )
    return compare(job, rounds)[0]


JOBS: dict[str, Callable[[int], bool]] = {"stac": to_parquet, "stac-back": way_back, "geojson": geojson}
