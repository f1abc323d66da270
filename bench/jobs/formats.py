"""Each source to Parquet, Parquet to each sink, `inspect` and `check`: tiny and large, by command and by Python."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.harness import MB, PEERS_PYTHON, Call, Comparison, compare, made
from bench.jobs.datasets import small_files

TINY = 100
LARGE = {"trips": 3_000_000, "ledger": 3_000_000, "places": 1_000_000, "rivers": 300_000}
# Each peer's name, its function, and whether it runs in the peers' own environment.
Peer = tuple[str, str, bool]
DUCKDB, POLARS, PYARROW = ((name, f"{name.lower()}.copy", False) for name in ["DuckDB", "Polars", "pyarrow"])
ALL = [DUCKDB, POLARS, PYARROW]
READ_SHAPES = [("GDAL", "gdal.convert", False), ("DuckDB 1.5", "duckdb_spatial.convert", True)]
WRITE_SHAPES = [("GDAL", "gdal.write", False), ("DuckDB 1.5", "duckdb_spatial.export", True)]

# A table, the formats that it goes from and to, and the peers that can do that.
CONVERSIONS: list[tuple[str, str, str, list[Peer]]] = [
    ("trips", "csv", "parquet", ALL),
    ("trips", "csv.gz", "parquet", ALL),
    ("trips", "ndjson", "parquet", ALL),
    ("trips", "arrow", "parquet", [POLARS, PYARROW]),
    ("trips", "parquet", "parquet", ALL),
    ("ledger", "parquet", "parquet", ALL),
    ("places", "ndjson", "parquet", ALL),
    ("places", "json", "parquet", [DUCKDB, POLARS]),
    ("places", "parquet", "parquet", ALL),
    ("rivers", "parquet", "parquet", ALL),
    ("rivers", "csv", "parquet", [("DuckDB 1.5", "duckdb_spatial.from_wkt", True)]),
    *(("rivers", source, "parquet", READ_SHAPES) for source in ["geojsonl", "shp", "gpkg", "fgb"]),
    ("trips", "parquet", "csv", ALL),
    ("trips", "parquet", "csv.gz", [DUCKDB, POLARS]),
    ("trips", "parquet", "ndjson", [DUCKDB, POLARS]),
    ("trips", "parquet", "arrow", [POLARS, PYARROW]),
    ("ledger", "parquet", "csv", ALL),
    ("places", "parquet", "ndjson", [DUCKDB, POLARS]),
    *(("rivers", "parquet", sink, WRITE_SHAPES) for sink in ["csv", "geojson"]),
]


def table(name: str, rows: int, extension: str) -> Path:
    parquet, file = made(f"{name}-{rows}.parquet", f"makers.tables.{name}", rows), f"{name}-{rows}.{extension}"
    if name == "rivers" and extension != "parquet":
        return made(file.replace(".", "-"), "peers.gdal.export", parquet, f"{name}.{extension}") / f"{name}.{extension}"
    return made(file, "makers.tables.copy", parquet)


def race(title: str, line: list[str], source: Path, sink: str | None, peers: list[Peer], rounds: int) -> bool:
    def call(peer: Peer, output: Path) -> Call:
        return Call(f"peers.{peer[1]}", [source, output], PEERS_PYTHON if peer[2] else None)

    job = Comparison(
        title=title,
        ours=lambda output: [line[0], str(source), *([str(output)] if sink else []), *line[1:]],
        peers={peer[0]: partial(call, peer) for peer in peers},
        ratio=1,
        most_rss=512 * MB,
        agree=(lambda ours, theirs: Call("agreement.same_ids", [ours, theirs])) if sink else None,
        extension=sink or "none",
        in_python=True,
    )
    return compare(job, rounds)[0]


def convert(name: str, source: str, sink: str, peers: list[Peer], is_large: bool, rounds: int) -> bool:
    rows = LARGE[name] if is_large else TINY
    return race(f"{rows:,} {name}, {source} to {sink}", ["convert"], table(name, rows, source), sink, peers, rounds)


def inspect(is_large: bool, rounds: int) -> bool:
    title, source = ("10,000 files", small_files()) if is_large else ("100 rivers", table("rivers", TINY, "parquet"))
    peers = [("pyarrow", "pyarrow.inspect", False), ("DuckDB", "duckdb.inspect", False)]
    return race(f"{title}, inspect", ["inspect"], source, None, peers, rounds)


def check(is_large: bool, rounds: int) -> bool:
    rows, peers = LARGE["rivers"] if is_large else TINY, [("DuckDB 1.5", "duckdb_spatial.check_deep", True)]
    source = table("rivers", rows, "parquet")
    return race(f"{rows:,} rivers, check --deep", ["check", "--deep"], source, None, peers, rounds)


SIZED: dict[str, Callable[[bool, int], bool]] = {"-".join(each[:3]): partial(convert, *each) for each in CONVERSIONS}
SIZED |= {"inspect": inspect, "check": check}
JOBS: dict[str, Callable[[int], bool]] = {
    f"{size}-{name}": partial(job, size == "large") for size in ["tiny", "large"] for name, job in SIZED.items()
}
