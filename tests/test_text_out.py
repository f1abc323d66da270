import gzip
import json
from datetime import UTC, date, datetime
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.command import converted, fails, notes, ok, run, write


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.csv.gz", "t.tsv.zst"])
def test_text_round_trips_through_marquet_and_duckdb(name):
    table = pa.table(
        {
            "text": ["", None, 'a,"b"\t', "two\r\nlines"],
            "int": [1, None, -(2**63), 2**63 - 1],
            "float": [0.1, 1e300, None, 5e-324],
            "flag": [True, False, None, True],
            "day": [date(2024, 2, 29), None, date(1, 1, 1), date(9999, 12, 31)],
            "time": [datetime(2024, 1, 1, 1, 2, 3, 456789), None, datetime(1900, 1, 1), None],
        }
    )
    pq.write_table(table, "in.parquet")
    ok(f"convert in.parquet {name}")
    assert converted(name)[0].equals(table)
    assert (
        duckdb.sql(f"from read_csv('{name}', allow_quoted_nulls = false)").to_arrow_table().to_pylist()
        == table.to_pylist()
    )


def test_null_is_nothing_and_the_empty_string_is_quotes():
    pq.write_table(pa.table({"v": ["", None, "a"]}), "in.parquet")
    assert run("convert in.parquet -").stdout == b'v\n""\n\na\n'
    assert converted("-", stdin=b'v\n""\n\na\n')[0]["v"].to_pylist() == ["", None, "a"]


def test_formulas_stay_text_unless_raw_text_is_given():
    pq.write_table(pa.table({"=h": ["=1+1", "@SUM(A1)", "-5", "+47 123", "@me"]}), "in.parquet")
    assert notes(ok("convert in.parquet out.csv.gz"))["formulas"]["count"] == 3
    assert gzip.decompress(Path("out.csv.gz").read_bytes()) == b"'=h\n'=1+1\n'@SUM(A1)\n-5\n+47 123\n@me\n"
    assert run("convert in.parquet - --raw-text").stdout.startswith(b"=h\n=1+1\n")


def test_nested_values_are_json():
    value = {"names": ['a"', None], "at": datetime(2024, 1, 1, tzinfo=UTC), "n": 1.5}
    pq.write_table(pa.table({"v": [value], "n": [1]}), "in.parquet")
    ok("convert in.parquet out.csv")
    assert json.loads(converted("out.csv")[0]["v"][0].as_py()) == value | {"at": "2024-01-01T00:00:00Z"}


def test_geometry_is_wkt():
    write("in.csv", 'wkt,n\n"LINESTRING Z (1 2 3, 4 5 6)",1\nPOINT EMPTY,2\n,3\n')
    assert (
        run("convert in.csv - --wkt wkt").stdout == b'geometry,n\n"LINESTRING Z (1 2 3, 4 5 6)",1\nPOINT EMPTY,2\n,3\n'
    )


@pytest.mark.parametrize("output", ["out.csv", "out.ndjson"])
def test_an_infinite_date_is_refused_with_its_file_and_column(output):
    duckdb.sql("copy (select 'infinity'::date as until) to 'in.parquet'")
    fails(f"convert in.parquet {output}", "in.parquet", '"until"', "--exclude-columns")
