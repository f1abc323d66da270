import duckdb


def convert_text(source: str, output: str, encoding: str, level: int | None) -> None:
    options = "compression zstd" + (f", compression_level {level}" if level else "")
    query = f"copy (from read_csv($source, encoding = $encoding)) to $output (format parquet, {options})"
    duckdb.execute(query, {"source": source, "encoding": encoding, "output": output})
