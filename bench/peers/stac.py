"""The two STAC-GeoParquet libraries."""

import asyncio

import pyarrow.parquet as pq
import rustac
from stac_geoparquet import arrow


def rustac_convert(source: str, output: str) -> None:
    async def convert() -> None:
        options = {"parquet_compression": "zstd(1)"} if output.endswith(".parquet") else {}
        await rustac.write(output, await rustac.read(source), **options)

    asyncio.run(convert())


def python_to_parquet(source: str, output: str) -> None:
    arrow.parse_stac_ndjson_to_parquet(source, output, compression="zstd", compression_level=1)


def python_to_json(source: str, output: str) -> None:
    arrow.stac_table_to_ndjson(pq.read_table(source, arrow_extensions_enabled=False), output)
