import gzip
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
