"""STAC and GeoJSON to GeoParquet, and back."""

from collections.abc import Callable
from pathlib import Path

from bench.harness import DATA, MB, PEERS_PYTHON, Call, Comparison, compare, made, marquet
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
    return compare(job, rounds)[0]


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


def feature_collection() -> Path:
    footprints = converted("footprints-lon-lat.parquet", "prepare", layer("footprints", 500_000))
    return made("footprints.geojson", "makers.stac.feature_collection", footprints)


def geojson(rounds: int) -> bool:
    source = feature_collection()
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
