import os
import resource
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from tests import tables
from tests.command import column, converted, fails, notes, ok, peak_rss, run, write


def save(path, **columns):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


@pytest.mark.parametrize(
    "values",
    [
        [7, 12, None],
        ["04", "12"],
        ["a/b", "é", "", "NULL", "a+b c", "50%", None],
        [date(2025, 7, 1)],
        ["1E10", "0x1F", "+1"],
    ],
)
def test_keys_come_back_as_pyarrow_wrote_them(values):
    table = pa.table({"n": range(len(values)), "k": values})
    ds.write_dataset(table, "data", format="parquet", partitioning=["k"], partitioning_flavor="hive")
    assert converted("data")[0].sort_by("n").equals(table)
    assert column("data", "k", "--columns k --where 'k IS NULL' --allow-empty") == [None] * values.count(None)


def test_keys_are_read_below_the_root_also_from_a_glob_that_the_shell_expanded():
    files = [save(f"x=1/data/k={key}/part.parquet", n=[key]) for key in (1, 2)]
    for source in ["x=1/data", "'x=1/data/*/*.parquet'", " ".join(files)]:
        assert converted(source)[0].to_pydict() == {"n": [1, 2], "k": [1, 2]}


def test_a_key_has_one_type_whatever_the_filter_rules_out():
    for key in ["7", "a"]:
        save(f"data/k={key}/part.parquet", n=[1])
    assert column("data", "k", "--where \"k = '7'\"") == ["7"]
    assert column("data", "k", "--where \"k > '10'\"") == ["7", "a"]


def test_a_key_that_is_also_stored_keeps_its_type_and_the_path_wins():
    save("data/k=1/part.parquet", k=pa.array([5], pa.int16()), n=[1])
    assert converted("data", "--where 'k = 1'")[0].equals(pa.table({"k": pa.array([1], pa.int16()), "n": [1]}))


def test_side_files_are_skipped():
    save("data/part.parquet", n=[1])
    save("data/hive_output", n=[2])
    for hidden in ["_temporary/a.parquet", ".a.parquet"]:
        save(f"data/{hidden}", n=[0])
    write("data/_SUCCESS", "")
    write("data/README.md", "hello")
    table, summary = converted("data")
    assert (table["n"].to_pylist(), "README.md" in notes(summary)["skipped_files"]["message"]) == ([2, 1], True)


def test_schemas_are_united_by_name_and_widened():
    save(
        "data/1.parquet",
        a=pa.array([1], pa.int32()),
        s=[{"x": 1}],
        t=pa.array([1], pa.timestamp("ms")),
        m=[Decimal("1.5")],
    )
    save("data/2.parquet", extra=["e"], s=[{"y": "b", "x": 0.5}], a=[1.6], t=pa.array([1], pa.timestamp("us")), m=[300])
    assert converted("data")[0].to_pydict() == {
        "a": [1.0, 1.6],
        "s": [{"x": 1.0, "y": None}, {"x": 0.5, "y": "b"}],
        "t": [datetime(1970, 1, 1, 0, 0, 0, 1000), datetime(1970, 1, 1, 0, 0, 0, 1)],
        "m": [Decimal("1.5"), 300],
        "extra": [None, "e"],
    }
    assert column("data", "a", "--where 'extra IS NULL AND s.y IS NULL AND a < 1.2'") == [1.0]


def test_what_cannot_be_united_without_loss_is_an_error():
    fails(f"convert {save('1.parquet', a=[2**53 + 1])} {save('2.parquet', a=[0.5])} out.parquet", "9007199254740993")
    fails(f"convert 2.parquet {save('3.parquet', a=['x'])} out.parquet", "2.parquet", "3.parquet", '"a"')


def test_categoricals_merge_into_more_categories_than_either_index_held():
    for part in "ab":
        values = pa.array([f"{part}{n}" for n in range(100)]).cast(pa.dictionary(pa.int8(), pa.string()))
        save(f"data/{part}.parquet", c=values)
    assert len(set(column("data", "c"))) == 200


def test_files_in_different_crss_are_an_error_that_names_both():
    tables.shapes(5, 1).to_parquet("degrees.parquet")
    tables.shapes(5, 1, crs=32610).to_parquet("utm.parquet")
    fails("convert '*.parquet' out.parquet", "degrees.parquet", "utm.parquet", "EPSG:4326", "EPSG:32610")


def test_a_box_that_misses_only_the_partitions_asked_for_is_no_error():
    for key, x in [("a", 1), ("b", 50)]:
        os.makedirs(f"data/k={key}")
        ok(f"convert {write('in.csv', f'x,y{chr(10)}{x},1')} data/k={key}/part.parquet --xy x,y")
    assert ok("extract data out.parquet --where \"k = 'a'\" --bbox 49,0,51,2")["rows_written"] == 0
    assert converted("data", "--where \"k = 'z'\" --allow-empty")[0].column_names == ["x", "y", "geometry", "k", "bbox"]


def test_gates():
    tables.shapes(5, 1).to_parquet("in.parquet")
    gates = "--require-columns id,name --expect-crs OGC:CRS84 --require-declared-crs --min-rows 5"
    ok(f"convert in.parquet good.parquet {gates}")
    fails("convert in.parquet out.parquet --require-columns id,nam", 'Did you mean "name"')
    fails("convert in.parquet out.parquet --expect-crs 3857", "EPSG:3857", "EPSG:4326")
    fails("convert in.parquet out.parquet --min-rows 5 --where 'id > 0'", "4 rows")
    fails(f"convert {save('plain.parquet', n=[1])} out.parquet --require-declared-crs", "declares no CRS")


def test_ten_thousand_files_fit_in_little_memory_and_few_descriptors():
    content = run("convert - - --to parquet --xy x,y", b"x,y,name\n1,2,a\n").stdout
    for number in range(10_000):
        write(f"data/k={number // 100}/{number}.parquet", content)
    assert peak_rss("convert data out.parquet --bbox 0,0,3,3 --memory 96MB") < 96_000_000
    assert pq.read_metadata("out.parquet").num_rows == 10_000
    few = run("check data --json", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)))
    assert (few.returncode, b"tiny_files" in few.stdout) == (0, True)
