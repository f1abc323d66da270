import pyarrow as pa
import pyarrow.csv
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
