"""The write modes, and the folders that they refuse."""

import datetime as dt
import os
import shlex
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from azure.storage.blob import BlobServiceClient

from bench import servers
from tests.command import converted, fails, notes, ok, peak_rss, run, write

BY_K = "out/ --partition-by k"


def rows(source="out/"):
    return [tuple(row.values()) for row in converted(source, "--sort id")[0].to_pylist()]


def snapshot():
    return {path: path.stat().st_mtime_ns for path in Path("out").rglob("*") if path.is_file()}


def parquet(path, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


@pytest.fixture
def dataset():
    write("old.csv", "id,k,v\n1,a,x\n2,b,x\n3,b,x\n")
    ok(f"convert old.csv {BY_K}")
    write("new.csv", "id,k,v\n3,b,y\n4,c,y\n")


def test_an_existing_dataset_needs_exactly_one_mode(dataset):
    fails(f"convert new.csv {BY_K}", "already exists", "--replace-partitions")
    fails(f"convert new.csv {BY_K} --append --overwrite", "only one", code=2)
    fails("convert new.csv out/ --replace-partitions", "--partition-by", code=2)
    fails("convert new.csv old.csv --append", "is a file")
    fails("convert new.csv out --overwrite --to parquet", "end it in /")


@pytest.mark.parametrize(
    ("mode", "removed", "rows_removed", "ids"),
    [
        ("--overwrite", ["k=a", "k=b"], None, [3, 4]),
        ("--append", [], None, [1, 2, 3, 3, 4]),
        ("--replace-partitions", ["k=b"], 2, [1, 3, 4]),
        ("--upsert id", ["k=b"], 1, [1, 2, 3, 4]),
    ],
)
def test_a_mode_removes_what_explain_says_and_nothing_else(dataset, mode, removed, rows_removed, ids):
    for name in ["README.md", "k=b/notes.txt", "tiles/map.pmtiles", "_old/kept.parquet"]:
        write(f"out/{name}", "mine")
    before = snapshot()
    explained = ok(f"convert new.csv {BY_K} {mode} --explain")["files_removed"]
    assert snapshot() == before and [Path(name).parent.name for name in explained] == removed
    summary = ok(f"convert new.csv {BY_K} {mode}")
    assert sorted(str(path) for path, _ in before.items() - snapshot().items()) == explained
    assert (summary["rows_written"], summary["rows_removed"]) == (2, rows_removed)
    assert [row[0] for row in rows()] == ids
    assert all(any(directory.iterdir()) for directory in Path("out").iterdir() if directory.is_dir())


def test_a_mistyped_output_costs_nothing(dataset):
    write("photos/cat.jpg", "x")
    parquet("project/roads/a.parquet", road=[1])
    parquet("layers/roads.parquet", road=[1])
    parquet("layers/parcels.parquet", parcel=[1])
    parquet("holder/in.parquet", id=[1])
    parquet("holder/other.parquet", id=[2])
    write("delta/_delta_log/0.json", "{}")
    parquet("delta/k=a/0.parquet", id=[1])
    write("iceberg/metadata/v1.metadata.json", "{}")
    parquet("iceberg/data/0.parquet", id=[1])
    refusals = {"photos": "no Parquet", "project": "key=value", "layers": "different tables", ".": "table"}
    refusals |= {"delta": "Delta", "delta/k=a": "Delta", "iceberg": "Iceberg", "iceberg/data": "Iceberg"}
    for folder, cause in refusals.items():
        fails(f"convert new.csv {folder}/ --overwrite", cause)
    fails("convert holder/in.parquet holder/ --overwrite", "holds an input")
    fails("convert new.csv photos/", "other things")
    fails("convert new.csv delta/ --append --partition-by k", "Delta")
    fails("convert missing.csv deep/new/folder/", "no such file")
    parquet("elsewhere/0.parquet", id=[9], v=["x"])
    os.symlink("../elsewhere", "out/k=z")
    fails(f"convert new.csv {BY_K} --overwrite", "link")


def test_an_output_inside_the_input_doubles_nothing():
    parquet("in/0.parquet", id=[1, 2], k=["a", "b"])
    for _ in range(2):
        assert ok("convert in/ in/out/ --partition-by k --overwrite")["rows_written"] == 2
    fails("convert in/out/ in/out/ --partition-by k --append", "double")


def test_a_dataset_that_is_its_own_input_replaces_only_whole_partitions(dataset):
    for selection in ["--where 'id = 2'", "--limit 2", "--sort 'id desc' --limit 1"]:
        fails(f"convert out/ {BY_K} --replace-partitions {selection}", "drops rows", "k=b")
    ok(f"""convert out/ {BY_K} --replace-partitions --where "k = 'b'" --add 'v=upper(v)'""")
    assert rows() == [(1, "x", "a"), (2, "X", "b"), (3, "X", "b")]


def test_keys_and_crs_must_match(dataset):
    fails("convert new.csv out/ --append", "--partition-by k")
    fails("convert new.csv out/ --append --partition-by v", "--partition-by k")
    write("xy.csv", "x,y\n1,2\n")
    ok("convert xy.csv geo/ --xy x,y")
    fails("convert xy.csv geo/ --xy x,y -s EPSG:3857 --append", "3857", "--dst-crs")
    fails("convert xy.csv geo/ --append", "geometry")
    ok("convert xy.csv geo/ --xy x,y -s EPSG:3857 -d EPSG:4326 --append")
    assert ok("check geo/")["passed"]


def test_text_takes_its_types_from_the_dataset():
    at = pa.array([dt.datetime(2025, 1, 1)], pa.timestamp("ms", "Europe/Oslo"))
    old = {"id": pa.array([1], pa.int16()), "zip": ["a"], "f": pa.array([0.5], pa.float32()), "at": at, "k": ["04"]}
    ok(f"convert {parquet('old.parquet', **old)} {BY_K}")
    write("new.csv", "k,at,f,zip,id\n5,2025-06-01T00:00:00Z,0.1,1.50,2\n")
    ok(f"convert new.csv {BY_K} --append")
    assert len({pq.read_schema(path).to_string(show_schema_metadata=False) for path in snapshot()}) == 1
    assert converted("out/")[0].select(["zip", "k"]).to_pydict() == {"zip": ["a", "1.50"], "k": ["04", "5"]}


@pytest.mark.parametrize("source", ["wide.csv", "wide.parquet"])
def test_a_type_that_must_change_gives_a_command_that_works(dataset, source):
    write("wide.csv", "id,k,v\n4.5,a,y\n")
    parquet("wide.parquet", id=[4.5], k=["a"], v=["y"])
    message = fails(f"convert {source} {BY_K} --append", '"id"', "4.5")
    ok(shlex.join(shlex.split(message[message.index("marquet convert") :])[1:]))
    ok(f"convert {source} {BY_K} --append")
    assert [row[0] for row in rows()] == [1, 2, 3, 4.5]


def test_new_columns_are_accepted_with_a_warning_and_missing_ones_are_null(dataset):
    summary = ok(f"convert {parquet('new.parquet', id=pa.array([9], pa.int8()), k=['a'], more=[True])} {BY_K} --append")
    assert notes(summary)["new_columns"]["warning"]
    assert rows()[-1] == (9, None, True, "a")


def test_other_tools_spellings_are_the_same_partitions():
    parquet("out/k=a b/n=1/0.parquet", id=[1])
    parquet("out/k=c/n=2.5/0.parquet", id=[2])
    ok(f"convert {parquet('new.parquet', id=[3], k=['a b'], n=[1.0])} out/ --partition-by k,n --replace-partitions")
    assert rows() == [(2, "c", 2.5), (3, "a b", 1.0)] and len(list(Path("out/k=a b/n=1").iterdir())) == 1
    parquet("padded/month=07/0.parquet", id=[1])
    fails(f"convert {parquet('july.parquet', id=[2], month=[7])} padded/ --partition-by month --append", "spelled")


def test_a_private_dataset_stays_private(dataset):
    for path in snapshot():
        path.chmod(0o600)
    ok(f"convert new.csv {BY_K} --overwrite")
    assert {path.stat().st_mode & 0o777 for path in snapshot()} == {0o600}


def test_an_upsert_rewrites_only_what_changes(dataset):
    write("new.csv", "id,k,v\n1,a,x\n2,c,early\n2,c,moved\n,a,nameless\n")
    [unchanged] = Path("out/k=a").iterdir()
    summary = ok(f"convert new.csv {BY_K} --upsert ID")
    assert rows() == [(1, "x", "a"), (2, "moved", "c"), (3, "x", "b"), (None, "nameless", "a")]
    assert unchanged.exists() and {"repeated_keys", "unchanged_rows"} <= notes(summary).keys()
    before = snapshot()
    assert ok(f"convert new.csv {BY_K} --upsert id")["rows_written"] == 0 and snapshot() == before
    fails(f"convert new.csv {BY_K} --upsert name", "no column")


def test_an_upsert_into_one_file_of_geometry():
    write("old.csv", "id,x,y\n1,0,0\n2,5,5\n")
    write("new.csv", "id,x,y\n2,9,9\n3,1,1\n")
    parquet("beside.parquet", other=[1])
    for source in ["old.csv", "new.csv"]:
        ok(f"prepare {source} mirror.parquet --xy x,y --upsert id")
    assert pq.read_table("mirror.parquet")["id"].to_pylist() in ([1, 3, 2], [2, 3, 1])
    assert sorted(os.listdir()) == ["beside.parquet", "mirror.parquet", "new.csv", "old.csv"]
    assert run("check mirror.parquet --deep").returncode == 0


@pytest.mark.parametrize(("count", "memory"), [(3000, 2000), (1_500_000, 128)])
def test_upserts_agree_with_duckdb(count, memory):
    random = np.random.default_rng(count)
    for name, ids in [("old", random.permutation(count)), ("new", random.permutation(2 * count)[:count])]:
        columns = {"id": ids // 2, "side": np.where(ids % 2, "left", "right"), "v": random.integers(0, 2, count)}
        pq.write_table(
            pa.table(columns | {"k": random.integers(0, 3, count)}), f"{name}.parquet", row_group_size=50_000
        )
    ok(f"convert old.parquet {BY_K} --file-size-mb 0.5")
    assert peak_rss(f"convert new.parquet {BY_K} --upsert id,side --sort id --memory {memory}MB -q") < memory * 1e6
    expected = "from 'new.parquet' union all from 'old.parquet' anti join 'new.parquet' using (id, side)"
    actual = "select id, side, v, k from 'out/*/*.parquet'"
    assert (
        duckdb.sql(f"{actual} order by all").to_arrow_table()
        == duckdb.sql(f"from ({expected}) order by all").to_arrow_table()
    )


def test_an_upsert_skips_files_by_their_statistics():
    parquet("old.parquet", id=range(2_000_000), v=np.random.default_rng(1).random(2_000_000))
    ok("convert old.parquet out --file-size-mb 1")
    summary = ok(f"convert {parquet('new.parquet', id=[5], v=[2.0])} out/ --upsert id")
    assert summary["files_removed"] == 1 and summary["bytes_read"] < 3_000_000


def test_every_mode_on_azure(dataset, monkeypatch):
    with servers.azurite() as connection:
        BlobServiceClient.from_connection_string(connection).create_container("data")
        monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", connection)
        steps = [("old", "", 3), ("new", "--append", 5), ("new", "--upsert id", 4), ("new", "--replace-partitions", 3)]
        for source, mode, count in [*steps, ("new", "--overwrite", 2)]:
            ok(f"convert {source}.csv az://data/out --partition-by k {mode}")
            assert len(rows("az://data/out/")) == count
