import duckdb
import pyarrow as pa

PARQUET = "format parquet, compression zstd, compression_level 1"


def convert_text(source: str, output: str, encoding: str, level: int | None) -> None:
    options = "compression zstd" + (f", compression_level {level}" if level else "")
    query = f"copy (from read_csv($source, encoding = $encoding)) to $output (format parquet, {options})"
    duckdb.execute(query, {"source": source, "encoding": encoding, "output": output})


def write_days(source: str, output: str, order: list[str]) -> None:
    duckdb.execute("set timezone = 'UTC'")
    duckdb.register("observations", pa.ipc.open_file(pa.memory_map(source)).read_all())
    keys = ", ".join(f"{part}(timestamp) as {part}" for part in ["year", "month", "day"])
    query = f"select *, {keys} from observations order by {', '.join(order)}"
    duckdb.execute(f"copy ({query}) to $output ({PARQUET}, partition_by (year, month, day))", {"output": output})


def write_by(source: str, output: str, key: str) -> None:
    query = f"copy (from read_parquet($source)) to $output ({PARQUET}, partition_by ({key}))"
    duckdb.execute(query, {"source": source, "output": output})


def compact(source: str, output: str) -> None:
    query = f"copy (from read_parquet($source, union_by_name = true)) to $output ({PARQUET})"
    duckdb.execute(query, {"source": f"{source}/*.parquet", "output": output})


def json_to_parquet(source: str, output: str) -> None:
    """It must sample every record, or it loses the keys that appear late."""
    query = f"copy (from read_json($source, sample_size = -1)) to $output ({PARQUET})"
    duckdb.execute(query, {"source": source, "output": output})


def parquet_to_json(source: str, output: str) -> None:
    duckdb.execute("copy (from read_parquet($source)) to $output (format json)", {"source": source, "output": output})


def copy(source: str, output: str) -> None:
    """Between any two formats, by their names."""
    duckdb.execute(f"copy (from '{source}') to '{output}' {f'({PARQUET})' * output.endswith('.parquet')}")


def inspect(source: str, _: str) -> None:
    for query in ["describe from read_parquet($1)", "from parquet_kv_metadata($1)", "from parquet_metadata($1)"]:
        duckdb.execute(query, [source]).fetchall()
