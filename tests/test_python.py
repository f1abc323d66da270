"""The Python package."""

import asyncio
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import duckdb
import geopandas as gpd
import marquet
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pyproj
import pytest
import shapely
from geopandas.testing import assert_geodataframe_equal

from bench.harness import ROOT
from tests import tables
from tests.command import geo, ok, write
from tests.documents import assert_equal, collection, item

CUSTOM = pyproj.CRS("+proj=laea +lat_0=1 +lon_0=2 +datum=WGS84")


def points(rows=1000, crs=4326):
    x = np.linspace(0, 10, rows)
    return gpd.GeoDataFrame({"n": np.arange(rows), "a,b": x}, geometry=gpd.points_from_xy(x, x / 2), crs=crs)


@pytest.fixture
def sites():
    marquet.convert(points(), "sites.parquet", row_group_size=100)
    return Path("sites.parquet")


def numbers(rows, start=0):
    return pa.table({"n": np.arange(start, start + rows)})


def test_the_readme_example_runs_and_the_command_is_installed():
    Path("examples").symlink_to(ROOT / "examples")
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1], {})
    version = subprocess.check_output([Path(sys.executable).with_name("marquet"), "--version"], text=True)
    assert version.split() == ["marquet", marquet.__version__]


@pytest.mark.parametrize("crs", [4326, "OGC:CRS84", 32610, CUSTOM, None])
def test_frames_come_back_equal(crs):
    frame = points(250, crs).assign(
        big=gpd.pd.array([2**53 + 1, None] * 125), when=gpd.pd.Timestamp("2024-01-01", tz="UTC")
    )
    frame["other"] = frame.buffer(1) if crs == 32610 else frame.geometry
    frame.loc[3:4, "other"] = [None, shapely.Point()]
    frame = frame.set_geometry("other")
    assert marquet.convert(frame, "out.parquet").rows_written == 250
    assert geo("out.parquet")["primary_column"] == "other"
    scan, expected = marquet.scan("out.parquet", batch_size=100), frame
    if crs == "OGC:CRS84":
        expected = frame.set_crs(4326, allow_override=True).assign(
            geometry=frame["geometry"].set_crs(4326, allow_override=True)
        )
    assert_geodataframe_equal(scan.to_geopandas(), expected)
    assert [len(part) for part in scan.geodataframes()] == [100, 100, 50]
    assert gpd.read_parquet("out.parquet").geometry.geom_equals(frame.geometry).sum() >= 248


def test_an_index_is_kept_if_it_means_something():
    marquet.convert(points().set_index("n").iloc[5:], "named.parquet")
    assert marquet.scan("named.parquet").to_geopandas().index[0] == 5
    marquet.convert(points().query("n % 7 == 3"), "plain.parquet")
    assert list(marquet.scan("plain.parquet", columns=[]).to_geopandas()) == ["geometry"]
    assert pq.read_schema("plain.parquet").names == ["n", "a,b", "geometry", "bbox"]


def test_a_scan_selects_and_every_engine_takes_it(sites):
    scan = marquet.scan(sites, bbox=(1, 0, 2, 9), columns=["a,b", "n"], where="n % 2 = 0", memory=100_000_000)
    expected = points().cx[1:2, :].query("n % 2 == 0")["n"].tolist()
    assert scan.explain().row_groups_read < 4 and "Would read" in str(scan.explain())
    assert pa.table(scan)["n"].to_pylist() == [n for (n,) in duckdb.sql("select n from scan").fetchall()] == expected
    assert pa.table(scan).schema.field("geometry").metadata[b"ARROW:extension:name"] == b"geoarrow.wkb"
    assert pl.DataFrame(marquet.scan(sites, columns="n", no_geometry=True)).height == 1000
    frame = scan.to_geopandas()
    assert list(frame) == ["a,b", "n", "geometry"] and frame.crs.to_epsg() == 4326
    assert len(marquet.scan(sites, where="n < 0").to_geopandas()) == 0
    assert [len(a) + len(b) for a, b in zip(scan.geodataframes(), scan.geodataframes(), strict=True)] == [100]


@pytest.mark.parametrize("crs", [4326, 3857, CUSTOM])
def test_intersects_takes_shapes_in_their_own_crs(sites, crs):
    shapes = gpd.GeoSeries([shapely.box(1.001, 0, 3.001, 2), shapely.box(2, 0, 4.001, 3), None], crs=4326)
    expected = points()[points().intersects(shapes.union_all())]["n"].tolist()
    for shape in [shapes.union_all(), shapes.to_crs(crs), shapes.to_crs(crs).to_frame("shape").set_geometry("shape")]:
        assert marquet.scan(sites, intersects=shape).to_geopandas()["n"].tolist() == expected


def test_a_remote_scan_shares_its_footers_and_fetches_nothing_until_pulled(bucket, relay, monkeypatch):
    names = {"key": "AWS_ACCESS_KEY_ID", "secret": "AWS_SECRET_ACCESS_KEY", "endpoint_url": "AWS_ENDPOINT_URL"}
    options = {name: os.environ[variable] for name, variable in names.items()} | {"anon": False, "token": None}
    for variable in names.values():
        monkeypatch.delenv(variable)
    marquet.convert(points(200_000), f"{bucket.url}/p/", storage_options=options)
    nested = options | {"endpoint_url": None, "client_kwargs": {"endpoint_url": options["endpoint_url"]}}
    scan = marquet.scan(f"{bucket.url}/p/", storage_options=nested)
    planned = scan.explain().requests
    readers = [pa.RecordBatchReader.from_stream(scan) for _ in range(3)]
    time.sleep(0.1)
    assert scan.explain().requests == planned and options["secret"] not in repr(scan)
    assert len(readers[0].read_all()) == 200_000
    once = scan.explain().requests - planned
    assert len(readers[1].read_all()) == 200_000 and scan.explain().requests == planned + 2 * once
    with pytest.raises(PermissionError):
        marquet.scan(f"{bucket.url}/p/", storage_options={"anon": True, "endpoint_url": options["endpoint_url"]})


def test_preflight_and_assert_output(sites):
    found = marquet.preflight(sites, require_columns=["n"], expect_crs=4326)
    assert (found.crs.to_epsg(), found.extent, found.rows, found.schema.names[0]) == (4326, (0, 0, 10, 5), 1000, "n")
    with pytest.raises(marquet.SchemaError, match="nope"):
        marquet.preflight(sites, require_columns=["nope"])
    marquet.convert(points(crs=None), "unknown.parquet")
    with pytest.raises(marquet.CrsError):
        marquet.preflight("unknown.parquet")
    frame = points(crs="OGC:CRS84")
    assert marquet.assert_output(frame, expect_crs=4326, require_columns=["n"]) is frame
    for bad, error in [
        (frame[:0], marquet.EmptyError),
        (frame.to_crs(3857), marquet.CrsError),
        (frame.drop(columns="n"), marquet.SchemaError),
        (frame.set_geometry([None] * 1000, crs=4326), marquet.DataError),
    ]:
        with pytest.raises(error):
            marquet.assert_output(bad, expect_crs="EPSG:4326", require_columns=["n"])


def test_keywords_give_the_bytes_that_flags_do():
    write("in.csv", "id;x;y;v\n01;1;2;NA\n02;3;4;5\n03;-5;6;7\n")
    flags = "--delimiter ';' --xy x,y --null NA --type v=float32 --add w=v*2 --sort 'x desc, id' -d 3857 --from csv"
    ok(f"convert in.csv flags.parquet {flags}")
    options = {"xy": ("x", "y"), "null": "NA", "type": {"v": "float32"}, "add": {"w": "v*2"}, "sort": ["x desc", "id"]}
    marquet.convert(["in.csv"], Path("out.parquet"), delimiter=";", dst_crs=3857, from_="csv", limit=None, **options)
    assert Path("out.parquet").read_bytes() == Path("flags.parquet").read_bytes()
    assert marquet.prepare("out.parquet", "ready.parquet")["rows_written"] == 3 and marquet.check(
        "ready.parquet", deep=True
    )
    assert marquet.inspect("ready.parquet", head=1) == ok("inspect ready.parquet --head 1")
    assert not marquet.check("in.csv") and marquet.convert("out.parquet", "no.csv", explain=True).files_read == 1
    schema = pa.schema({"id": pa.string(), "x": pa.int8(), "y": pa.float64(), "v": pa.string()})
    assert marquet.scan("in.csv", delimiter=";", schema=schema).to_arrow().schema.types == schema.types


def test_errors_are_a_small_family(sites):
    for call in [
        lambda: marquet.scan(sites, colums=["n"]),
        lambda: marquet.convert(sites, "out.parquet", colums=None),
        lambda: marquet.Writer("out.parquet", colums=["n"]),
    ]:
        with pytest.raises(TypeError, match="Did you mean 'columns'"):
            call()
    for options in [{"overwrite": True}, {"no_geometry": "no"}, {"limit": True}, {"where": ["n > 1", "n < 3"]}]:
        with pytest.raises(TypeError):
            marquet.scan(sites, **options)
    with pytest.raises(marquet.UsageError, match="bbox"):
        marquet.scan(sites, bbox=(1, 2, 3))
    with pytest.raises(FileExistsError):
        marquet.Writer(sites)
    with pytest.raises(FileNotFoundError) as caught:
        marquet.scan("absent.parquet")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), copy.file, str(copy)) == (marquet.NotFoundError, "absent.parquet", str(caught.value))
    scan = marquet.scan(write("in.csv", "n\n" + "1\n" * 3_000_000 + "x\n"))
    with pytest.raises(marquet.DataError, match="line 3000002"):
        scan.to_arrow()
    with pytest.warns(marquet.MarquetWarning, match="no rows"):
        marquet.convert(sites, "none.parquet", where="n < 0")


@pytest.mark.parametrize("kind", ["table", "reader", "polars", "duckdb", "iterable", "scan"])
def test_any_arrow_source_is_written(kind):
    table = pa.table({"n": np.arange(600_000), "s": pa.array(["a long text that is no inline view", None] * 300_000)})
    pq.write_table(table, "in.parquet")
    source = {
        "table": lambda: table,
        "reader": lambda: table.to_reader(50_000),
        "polars": lambda: pl.from_arrow(table),
        "duckdb": lambda: duckdb.sql("from 'in.parquet'"),
        "iterable": lambda: iter(table.to_batches(70_000)),
        "scan": lambda: marquet.scan("in.parquet"),
    }[kind]
    marquet.convert(source(), "out.parquet")
    assert pq.read_table("out.parquet").cast(table.schema).equals(table)
    assert marquet.convert(source(), "few.parquet", limit=5).rows_written == 5


def test_every_type_is_written_as_from_a_file():
    table = tables.of_every_type(3000, 1)
    with pa.ipc.new_stream("in.arrows", table.schema) as writer:
        writer.write_table(table)
    ok("convert in.arrows file.parquet")
    marquet.convert([table.slice(0, 1001), table.slice(1001)], "out.parquet")
    assert str(pq.read_table("out.parquet").to_pylist()) == str(pq.read_table("file.parquet").to_pylist())


def test_jobs_that_read_twice_take_a_stream():
    marquet.prepare(points(crs=3857).sample(frac=1, random_state=1), "sorted.parquet", row_group_size=100)
    assert marquet.check("sorted.parquet") and gpd.read_parquet("sorted.parquet").crs.to_epsg() == 4326
    marquet.convert(numbers(10), "mirror/")
    assert marquet.convert(numbers(10, 5), "mirror/", upsert=["n"]).rows_written == 5
    assert sorted(ds.dataset("mirror").to_table()["n"].to_pylist()) == list(range(15))


def test_a_writer_unites_tables_and_copies_what_it_is_given():
    reused = np.zeros(2, np.int32)
    with marquet.Writer("out", partition_by=["k"], sort=["v"]) as writer:
        writer.write(pa.table({"k": ["a", "b"], "v": reused}))
        reused += 9
        writer.write(gpd.pd.DataFrame({"k": ["a"], "v": [-0.5], "new": [True]}))
    rows = ds.dataset("out", partitioning="hive").to_table().to_pydict()
    assert (
        rows == {"v": [-0.5, 0, 0], "new": [True, None, None], "k": ["a", "a", "b"]}
        and writer.summary.rows_written == 3
    )
    for tables_given, error, cause in [
        ([numbers(1), pa.table({"n": [[1]]})], marquet.SchemaError, 'table 2, column "n"'),
        ([points(), points(crs=3857)], marquet.CrsError, "3857"),
        ([numbers(1), 7], TypeError, "int"),
        ([], marquet.EmptyError, "no table"),
    ]:
        with pytest.raises(error, match=cause):
            marquet.convert(tables_given, "bad.parquet")
    with pytest.raises(marquet.SchemaError, match="extra"):
        marquet.convert([pa.table({"n": [1], "extra": [2]})], "bad.parquet", schema=numbers(1).schema)
    assert os.listdir() == ["out"]


@pytest.mark.parametrize("schema", [None, numbers(1).schema])
@pytest.mark.parametrize("output", ["out.parquet", "out/"])
def test_the_callers_exception_publishes_nothing_and_arrives_unchanged(schema, output):
    mine, thread = KeyError("mine"), threading.get_ident()

    def failing():
        assert threading.get_ident() == thread
        yield from numbers(1_000_000).to_batches(200_000)
        raise mine

    def block():
        with marquet.Writer(output, schema=schema) as writer:
            for batch in failing():
                writer.write(batch)

    reader = pa.RecordBatchReader.from_batches(numbers(1).schema, failing())
    for call in [
        block,
        lambda: marquet.convert(failing(), output, schema=schema),
        lambda: marquet.convert(reader, output),
    ]:
        with pytest.raises(KeyError) as caught:
            call()
        assert caught.value is mine and os.listdir() == []


def test_a_schema_never_relabels_geometry(sites):
    marquet.convert(points(crs=3857), "metres.parquet")
    schema = marquet.scan(sites).schema
    for source in [points(crs=3857), [points(), points(crs=3857)], "metres.parquet"]:
        with pytest.raises(marquet.CrsError, match="3857"):
            marquet.convert(source, "out.parquet", schema=schema)
    with pytest.raises(marquet.SchemaError, match="geometry"):
        marquet.convert(points(), "out.parquet", schema=schema.set(2, pa.field("geometry", pa.binary())))
    assert marquet.convert(points(), "out.parquet", schema=schema).rows_written == 1000


def test_pandas_types_survive_widening_sorting_and_nesting():
    pd, big = gpd.pd, 2**60 + 1
    frames = [
        points(100).assign(z=pd.array([value] * 100, kind), c=pd.Categorical(f"{value}-{n}" for n in range(100)))
        for value, kind in [(1, "Int8"), (0.1, "float64")]
    ]
    marquet.convert(frames, "out.parquet", sort="c")
    assert pd.read_parquet("out.parquet")["z"].tolist() == [0.1] * 100 + [1] * 100
    marquet.convert(frames[0].assign(s="x", cut=pd.cut(range(100), 2)), "one.parquet")
    frame = marquet.scan("one.parquet", add={"z": "z / 2", "s": "n"}).to_geopandas()
    assert (frame["z"][0], frame["s"][1]) == (0.5, 1)
    nested = points(2).assign(l=[[big, None], []], s=[{"v": big}, {"v": None}])
    marquet.convert(nested.set_index(pd.Index([big, None], dtype="Int64", name="id")), "nested.parquet")
    frame = marquet.scan("nested.parquet").to_geopandas()
    assert int(frame.index[0]) == int(frame["l"].iloc[0][0]) == int(frame["s"].iloc[0]["v"]) == big
    with pytest.raises(marquet.SchemaError, match="freq"):
        marquet.convert(
            [pd.DataFrame({"p": pd.period_range("2020", periods=1, freq=unit)}) for unit in "MD"], "p.parquet"
        )
    marquet.convert(points().geometry, "series.parquet")
    marquet.convert([{"t": pd.NaT, "v": pd.NA, "d": np.datetime64(0, "ns")}], "dicts.parquet")
    assert pq.read_table("dicts.parquet").to_pylist() == [{"t": None, "v": None, "d": "1970-01-01T00:00:00.000000000"}]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_writer_refuses_a_forked_child_and_rows_after_a_failure():
    with marquet.Writer("out.parquet", schema=numbers(1).schema) as writer:
        if (child := os.fork()) == 0:
            try:
                writer.write(numbers(1))
            finally:
                os._exit(3 if isinstance(sys.exception(), marquet.UsageError) else 0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
        writer.abort()
    with pytest.raises(marquet.UsageError, match="not int"), marquet.Writer("out.parquet") as writer:
        writer.write(numbers(1))
        with pytest.raises(TypeError):
            writer.write(7)
    assert os.listdir() == []


def test_a_writer_works_inside_async_for():
    async def parts():
        for start in range(0, 30, 10):
            yield numbers(10, start)

    async def run():
        async with marquet.Writer("out.parquet") as writer:
            async for table in parts():
                writer.write(table)

    asyncio.run(run())
    assert pq.read_table("out.parquet").equals(numbers(30))


def test_stac_items_come_from_dicts_and_go_back():
    records = [item(number, {"v": number or "a\u2028b"}) for number in range(5000)]
    marquet.stac.write(iter(records), "items.parquet", collections=[collection("c")])
    assert b'"c"' in pq.read_metadata("items.parquet").metadata[b"stac-geoparquet"]
    assert_equal(list(marquet.stac.items("items.parquet")), records)
    marquet.convert(records, "moved.parquet", dst_crs=3857)
    [found] = marquet.stac.items("moved.parquet", where="id = 'item-7'")
    assert found["geometry"]["coordinates"][0][0] == pytest.approx([7, 0])


def threads():
    return len(os.listdir("/proc/self/task"))


def test_dropping_a_scan_half_way_stops_its_threads():
    marquet.convert(points(400_000), "many.parquet", row_group_size=1000)
    marquet.scan("many.parquet", limit=1).to_geopandas()
    before, frames = threads(), marquet.scan("many.parquet", batch_size=10, memory="64MB").geodataframes()
    reader = pa.RecordBatchReader.from_stream(marquet.scan("many.parquet", memory="64MB"))
    assert len(next(frames)) == 10 and len(reader.read_next_batch()) and threads() > before
    del frames, reader
    deadline = time.monotonic() + 10
    while threads() > before:
        assert time.monotonic() < deadline
        time.sleep(0.01)


WAITING = """
import marquet, pyarrow, threading
threading.Timer(0.6, lambda: print("the GIL is free", flush=True)).start()
try:
    try:
        {}
    except pyarrow.ArrowException:
        threading.Event().wait(1)
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.parametrize(
    "call",
    [
        "marquet.convert('-', 'out.parquet', progress=True)",
        "marquet.scan('-', progress=True).to_arrow()",
        "pyarrow.table(marquet.scan('-'))",
    ],
)
def test_ctrl_c_stops_a_job_that_shows_progress_and_frees_the_gil(call):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", WAITING.format(call)], **pipes) as process:
        process.stdin.write(b"n\n" + b"1\n" * 8_000_000)
        assert process.stdout.readline() == b"the GIL is free\n"
        time.sleep(0.4)
        process.send_signal(signal.SIGINT)
        assert process.stdout.read() == b"interrupted\n" and os.listdir() == []
        assert (b" rows" in process.stderr.read()) == ("progress" in call)
