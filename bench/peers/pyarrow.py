import json
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.dataset as ds
import pyarrow.json
import pyarrow.parquet as pq


def convert_text(source: str, output: str, encoding: str, level: int | None) -> None:
    table = pyarrow.csv.read_csv(
        source,
        read_options=pyarrow.csv.ReadOptions(encoding=encoding),
        parse_options=pyarrow.csv.ParseOptions(
            delimiter="\t" if ".tsv" in source else ",", newlines_in_values="quoted" in source
        ),
        # Left to itself it would drop the leading zeros.
        convert_options=pyarrow.csv.ConvertOptions(
            column_types={"zip": pa.string()}, strings_can_be_null=True, null_values=[""]
        ),
    )
    pq.write_table(table, output, compression="zstd", compression_level=level)


def write_hive(rows: pa.Table | ds.Dataset, output: str, keys: list[str], **options: object) -> None:
    zstd = ds.ParquetFileFormat().make_write_options(compression="zstd", compression_level=1)
    ds.write_dataset(
        rows, output, format="parquet", file_options=zstd, partitioning=keys, partitioning_flavor="hive", **options
    )


def write_table_by_day(table: pa.Table, output: str, order: list[str], **options: object) -> None:
    keys = ["year", "month", "day"]
    for key in keys:
        table = table.append_column(key, getattr(pc, key)(table["timestamp"]))
    write_hive(table.sort_by([(name, "ascending") for name in order]), output, keys, preserve_order=True, **options)


def write_days(source: str, output: str, order: list[str]) -> None:
    write_table_by_day(pa.ipc.open_file(pa.memory_map(source)).read_all(), output, order)


def write_by(source: str, output: str, key: str) -> None:
    """Sorting first is several times as fast, and keeps it from writing a tiny row group for each batch and key."""
    write_hive(pq.read_table(source).sort_by(key), output, [key], max_partitions=10_000)


def compact(source: str, output: str) -> None:
    """The first file has the widest schema, which spares it a pass over the footers."""
    pq.write_table(ds.dataset(source).to_table().combine_chunks(), output, compression="zstd", compression_level=1)


def copy(source: str, output: str) -> None:
    """Between any two formats, by their names."""
    readers: dict[str, Callable[[str], pa.Table]] = {
        "csv": pyarrow.csv.read_csv,
        "ndjson": pyarrow.json.read_json,
        "arrow": lambda path: pa.ipc.open_file(pa.memory_map(path)).read_all(),
        "parquet": lambda path: pq.ParquetFile(path).read(),
    }
    table = readers[Path(source).name.split(".")[1]](source)
    if output.endswith(".parquet"):
        pq.write_table(table, output, compression="zstd", compression_level=1)
    elif output.endswith(".csv"):
        pyarrow.csv.write_csv(table, output)
    else:
        with pa.ipc.new_file(output, table.schema) as writer:
            writer.write_table(table)


def inspect(source: str, _: str) -> None:
    """The schema, the `geo` key, and each column chunk's sizes and bounds."""
    for path in sorted(Path(source).glob("*.parquet")) or [Path(source)]:
        footer = pq.read_metadata(path)
        json.loads(footer.metadata.get(b"geo", "null"))
        footer.schema.to_arrow_schema()
        footer.to_dict()
