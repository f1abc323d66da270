"""What a partitioned write looks like, to us and to other readers."""

import datetime as dt
import resource
from decimal import Decimal
from pathlib import Path

import duckdb
import geopandas as gpd
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
import shapely

from tests.command import converted, fails, geo, notes, ok, peak_rss, run, write

TEXT = ["04", None, "", "NULL", "a/b", "..", "é", "a b+c", "100%", "%41", "k=v", "A", "a", "\n"]
MOMENTS = [dt.datetime(2025, 7, 1, 3, 4, 5, 6000), dt.datetime(1960, 1, 1), None]
KEYS = {
    "text": (pa.array(TEXT), "varchar"),
    "digits": (pa.array(["1", "2"]), "varchar"),
    "int16": (pa.array([-7, 4, None], pa.int16()), "smallint"),
    "uint64": (pa.array([2**64 - 1, 0], pa.uint64()), "ubigint"),
    "bool": (pa.array([True, False, None]), "boolean"),
    "double": (pa.array([1.0, 0.1, -1e300, None]), "double"),
    "date": (pa.array([dt.date(2025, 7, 1), None]), "date"),
    "naive": (pa.array(MOMENTS, pa.timestamp("us")), "timestamp"),
    "zoned": (pa.array(MOMENTS, pa.timestamp("ms", "Europe/Oslo")), "timestamptz"),
    "decimal": (pa.array([Decimal("1.50"), Decimal("-0.01")], pa.decimal128(9, 2)), "decimal(9,2)"),
}


def files(root="out"):
    return sorted(Path(root).rglob("*.parquet"))


def group_rows(path):
    metadata = pq.read_metadata(path)
    return [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]


@pytest.mark.parametrize("kind", KEYS)
def test_keys_come_back_with_their_values_and_types(kind):
    values, sql_type = KEYS[kind]
    table = pa.table({"id": range(2 * len(values)), "k": pa.concat_arrays([values, values])})
    pq.write_table(table, "in.parquet")
    ok("convert in.parquet out --partition-by k")
    assert [len(path.parts) for path in files()] == [3] * len(values)
    assert pq.read_schema(files()[0]).names == ["id"]
    # pyarrow has no decimal keys.
    arrow_type = pa.string() if kind == "decimal" else values.type
    readings = [
        converted("out")[0],
        ds.dataset("out", partitioning=ds.partitioning(pa.schema({"k": arrow_type}), flavor="hive")).to_table(),
        duckdb.sql(f"from read_parquet('out/*/*.parquet', hive_types = {{k: '{sql_type}'}})").to_arrow_table(),
        pl.scan_parquet("out", hive_schema={"k": pl.from_arrow(values).dtype}).collect().to_arrow(),
    ]
    assert readings[0].schema.types == table.schema.types
    for reading in readings:
        assert reading.cast(table.schema).sort_by("id").equals(table)


def test_the_null_marker_as_text_and_odd_keys_on_s3(bucket):
    values = [*TEXT, "__HIVE_DEFAULT_PARTITION__"]
    pq.write_table(pa.table({"id": range(len(values)), "my k": values}), "in.parquet")
    ok(f"""convert in.parquet {bucket.url}/out --partition-by '"my k"'""")
    assert all(key.startswith("out/my%20k=") and key.count("/") == 2 for key in bucket.names())
    assert converted(f"{bucket.url}/out/", "--sort id")[0]["my k"].to_pylist() == values


def test_expressions_are_named_and_use_the_columns_own_zone():
    times = pa.array([dt.datetime(2024, 12, 31, 23, 30, tzinfo=dt.UTC)] * 3)
    pq.write_table(
        pa.table({"utc": times, "oslo": times.cast(pa.timestamp("us", "Europe/Oslo")), "day": [1] * 3}), "in.parquet"
    )
    ok("convert in.parquet out --partition-by 'year(utc), year(oslo) AS local, day' --columns utc")
    assert files()[0].parts[1:4] == ("year=2024", "local=2025", "day=1")
    assert pq.read_schema(files()[0]).names == ["utc"]
    fails("convert in.parquet bad --partition-by 'day(utc)'", "day(utc) AS name", code=2)
    fails("convert in.parquet bad --partition-by 'day + 1'", "needs a name", code=2)
    fails("convert in.parquet bad --partition-by 'day AS _d'", "would skip", code=2)
    fails("convert in.parquet bad --partition-by utc,oslo,day", "none is left", code=2)
    fails("convert in.parquet - --partition-by day", "directory", code=2)
    ok("convert out out --overwrite --partition-by 'year(utc)'")
    assert files()[0].parts[1] == "year=2024"
    ok("convert out out/ --overwrite")
    assert [len(path.parts) for path in files()] == [2]


def test_date_parts_agree_with_duckdb_round_midnights():
    ticks = np.random.default_rng(1).integers(-40, 40, 5000) * 86_400_000 + np.arange(5000) % 3 - 1
    pq.write_table(pa.table({"t": pa.array(ticks, pa.timestamp("ms"), mask=ticks % 7 == 0)}), "in.parquet")
    parts = ["year", "month", "day", "week", "dayofweek", "dayofyear"]
    ours = converted("in.parquet", " ".join(f"--add '{part}={part}(t)'" for part in parts))[0].select(parts)
    query = f"select {', '.join(f'{part}(t) as {part}' for part in parts)} from 'in.parquet'"
    assert ours.to_pydict() == duckdb.sql(query).to_arrow_table().to_pydict()


def test_a_key_too_long_for_a_directory_is_refused():
    write("in.csv", "a,k\n1," + "é" * 50)
    fails("convert in.csv out --partition-by k", "255 bytes", '"k"')


@pytest.mark.parametrize("memory", ["64MB", "2GB"])
def test_many_small_batches_give_one_sorted_file_of_full_groups_for_each_key(memory):
    random = np.random.default_rng(2)
    table = pa.table({"k": np.arange(900_000) % 3, "s": random.choice(["x", "y", "z"], 900_000), "id": range(900_000)})
    with pa.ipc.new_stream("in.arrows", table.schema) as stream:
        stream.write_table(table, 300)
    ok(f"convert in.arrows plain --partition-by k --threads 4 --memory {memory}")
    ok(f"convert in.arrows out --partition-by k --threads 4 --memory {memory} --sort 's desc, id'")
    for key, (plain, ordered) in enumerate(zip(files("plain"), files(), strict=True)):
        expected = table.filter(np.arange(900_000) % 3 == key).drop_columns("k")
        assert pq.ParquetFile(plain).read().equals(expected)
        assert pq.ParquetFile(ordered).read().equals(expected.sort_by([("s", "descending"), ("id", "ascending")]))
        assert max(group_rows(plain)) == min(group_rows(plain)[:-1]) > 50_000
        assert len(pq.read_metadata(ordered).row_group(0).sorting_columns) == 2


def test_thousands_of_keys_fit_in_memory_and_in_few_open_files():
    random = np.random.default_rng(3)
    table = pa.table({"k": random.integers(0, 6000, 3_000_000), "x": random.random(3_000_000), "id": range(3_000_000)})
    pq.write_table(table, "in.parquet", row_group_size=100_000)
    assert peak_rss("convert in.parquet out --partition-by k --memory 96MB -q") < 96_000_000
    few = run(
        "convert in.parquet few --partition-by k",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)),
    )
    assert few.returncode == 0 and len(files("few")) == len(files()) == 6000
    assert converted("out", "--sort id --columns k,x,id")[0].equals(table)


def test_a_limit_comes_after_a_sort_and_before_the_partitions():
    write("in.csv", "k,n\n" + "".join(f"{n % 3},{n}\n" for n in range(100)))
    ok("convert in.csv top --partition-by k --sort 'n desc' --limit 4")
    ok("convert in.csv head --partition-by k --limit 4")
    assert converted("top")[0]["n"].to_pylist() == [99, 96, 97, 98]
    assert converted("head")[0]["n"].to_pylist() == [0, 3, 1, 2]


def test_text_that_widens_late_is_staged_afresh():
    write("in.csv", "k,n\n" + "1,1\n2,2\n" * 300_000 + "x,2.5\n")
    assert ok("convert in.csv out/")["files_written"] == len(list(Path("out").iterdir())) == 1
    assert ok("convert in.csv keyed --partition-by k")["files_written"] == 3


def test_each_file_has_its_own_box():
    points = gpd.GeoDataFrame({"k": ["a", "b"]}, geometry=shapely.points([[1, 2], [100, 50]]), crs=4326)
    points.to_parquet("in.parquet")
    ok("convert in.parquet out --partition-by k")
    assert [geo(path)["columns"]["geometry"]["bbox"] for path in files()] == [[1, 2, 1, 2], [100, 50, 100, 50]]
    assert gpd.read_parquet("out").geometry.equals(points.geometry)


@pytest.mark.parametrize(("megabytes", "flags"), [(0.3, ""), (6, ""), (2, "--row-group-size 5000")])
def test_files_of_the_asked_size_are_compact_in_space(megabytes, flags):
    xy = np.random.default_rng(4).uniform(0, 50, (int(megabytes * 250_000), 2))
    pq.write_table(pa.table({"x": xy[:, 0], "y": xy[:, 1], "same": ["text" * 10] * len(xy)}), "in.parquet")
    for threads in [1, 4]:
        ok(f"prepare in.parquet out{threads} --xy x,y --file-size-mb {megabytes} {flags} --threads {threads}")
    sizes = [path.stat().st_size / 1e6 for path in files("out1")]
    assert len(sizes) > 5 and all(0.88 < size / megabytes < 1.15 for size in sizes[:-1]), sizes
    assert [path.read_bytes() for path in files("out1")] == [path.read_bytes() for path in files("out4")]
    assert not flags or {rows for path in files("out1")[:-1] for rows in group_rows(path)} == {5000}
    assert ok("extract out1 box.parquet --bbox 3,3,4,4")["files_read"] <= 2
    assert pq.read_table("out1").num_rows == len(xy)


def test_templates_and_other_formats():
    write("in.csv", "k,n\na,1\nb,2\n")
    ok("convert in.csv out --partition-by k --basename-template 'rows-{i}.parquet'")
    ok("convert in.csv out --partition-by k --basename-template 'rows-{i}.parquet' --append")
    assert [path.name for path in files()] == ["rows-0.parquet", "rows-1.parquet"] * 2
    for template in ["rows.parquet", "../{i}.parquet", "_{i}.parquet", "{i}.bin"]:
        fails(f"convert in.csv bad --basename-template {template}", "--basename-template", code=2)
    ok("convert in.csv text --partition-by k --basename-template {i}.csv")
    assert Path("text/k=b/0.csv").read_text() == "n\n2\n"
    fails("convert in.csv text --partition-by k --to csv --overwrite", "only a Parquet dataset", code=2)


def test_an_empty_dataset_is_one_file_until_rows_come():
    write("in.csv", "k,n\na,1\n")
    assert "no_rows" in notes(ok("convert in.csv out --partition-by k --where 'n > 1'"))
    assert pq.read_table("out").schema.names == ["n", "k"] and len(files()) == 1
    ok("convert in.csv out --partition-by k --append")
    assert pq.read_table("out").to_pylist() == [{"n": 1, "k": "a"}] and len(files()) == 1
    fails("convert in.csv out --partition-by k --where 'n > 1' --overwrite", "--allow-empty")
    assert ok("convert in.csv out --partition-by k --where 'n > 1' --replace-partitions")["files_removed"] == 0
    ok("convert in.csv out --partition-by k --where 'n > 1' --overwrite --allow-empty")
    assert pq.read_table("out").num_rows == 0


def test_small_files_that_differ_are_compacted_in_place():
    for file in range(1200):
        columns = {"id": pa.array([file], pa.int32() if file % 2 else pa.int64())} | (
            {"late": ["x"]} if file > 900 else {}
        )
        Path(f"out/k={file % 2}").mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), f"out/k={file % 2}/{file:04}.parquet")
    write("out/README.md", "mine")
    summary = ok("convert out out --overwrite --partition-by k --file-size-mb 128")
    assert (summary["files_removed"], len(files()), Path("out/README.md").read_text()) == (1200, 2, "mine")
    expected = [(file, "x" if file > 900 else None, file % 2) for file in range(1200)]
    assert duckdb.sql("select id, late, k from 'out/*/*.parquet' order by id").fetchall() == expected
