import gzip
from collections.abc import Callable
from pathlib import Path

import polars as pl


def convert_text(source: str, output: str, encoding: str, level: int | None) -> None:
    text: str | bytes = source
    if encoding != "utf-8":
        # Polars reads only UTF-8.
        text = gzip.decompress(Path(source).read_bytes()).decode(encoding).encode()
    # Left to itself it would drop the leading zeros.
    types = {"zip": pl.String} if "assets" in source else None
    rows = pl.scan_csv(text, separator="\t" if ".tsv" in source else ",", try_parse_dates=True, schema_overrides=types)
    rows.sink_parquet(output, compression="zstd", compression_level=level)


def extract(url: str, output: str, box: list[float], columns: list[str]) -> None:
    """It has no geometry, so it stops at the covering, which for points is exact but for rounding."""
    west, south, east, north = box
    corner = pl.col("bbox").struct.field
    near = (corner("xmin") <= east) & (corner("xmax") >= west) & (corner("ymin") <= north) & (corner("ymax") >= south)
    rows = pl.scan_parquet(f"{url}*.parquet", storage_options={"aws_allow_http": "true"}).filter(near)
    rows.select(*columns, "geometry", "bbox").sink_parquet(output, compression="zstd")


def write_days(source: str, output: str, order: list[str]) -> None:
    time = pl.col("timestamp").dt
    rows = pl.scan_ipc(source).sort(order).with_columns(year=time.year(), month=time.month(), day=time.day())
    target = pl.PartitionBy(output, key=["year", "month", "day"], include_key=False)
    rows.sink_parquet(target, compression="zstd", compression_level=1, mkdir=True)


def write_by(source: str, output: str, key: str) -> None:
    target = pl.PartitionBy(output, key=key, include_key=False)
    pl.scan_parquet(source).sink_parquet(target, compression="zstd", compression_level=1, mkdir=True)


def compact(source: str, output: str) -> None:
    """The first file has the widest schema, which spares it a pass over the footers."""
    casts = pl.ScanCastOptions(integer_cast="upcast")
    rows = pl.scan_parquet(f"{source}/*.parquet", missing_columns="insert", cast_options=casts)
    rows.sink_parquet(output, compression="zstd", compression_level=1)


def copy(source: str, output: str) -> None:
    """Between any two formats, by their names."""
    scans: dict[str, Callable[[], pl.LazyFrame]] = {
        "csv": lambda: pl.scan_csv(source, try_parse_dates=True),
        "ndjson": lambda: pl.scan_ndjson(source),
        "json": lambda: pl.read_json(source).lazy(),
        "arrow": lambda: pl.scan_ipc(source),
        "parquet": lambda: pl.scan_parquet(source),
    }
    rows = scans[Path(source).name.split(".")[1]]()
    sinks: dict[str, Callable[[], object]] = {
        ".csv": lambda: rows.sink_csv(output),
        ".gz": lambda: rows.sink_csv(output, compression="gzip"),
        ".ndjson": lambda: rows.sink_ndjson(output),
        ".arrow": lambda: rows.sink_ipc(output, compression="uncompressed"),
        ".parquet": lambda: rows.sink_parquet(output, compression="zstd", compression_level=1),
    }
    sinks[Path(output).suffix]()
