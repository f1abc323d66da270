"""Jobs on a cluster of separate processes over MinIO give what one process gives."""

import io
import itertools
import os
import signal
import subprocess
import sys
import time
import types
from contextlib import closing
from pathlib import Path

import distributed
import geopandas
import marquet
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from geopandas.testing import assert_geodataframe_equal
from marquet import errors

from bench import servers
from bench.makers import shapes
from tests import documents
from tests.command import fails, ok, words, write

ROWS = 150_000


@pytest.fixture(scope="module")
def workers_relay(minio):
    with closing(servers.Relay(minio)) as relay:
        yield relay


@pytest.fixture(scope="module")
def cluster(workers_relay):
    with (
        servers.dask(3, servers.s3_environment(workers_relay.endpoint)) as address,
        distributed.Client(address, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster, workers_relay, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    cluster.wait_for_workers(3, timeout=60)
    yield cluster
    workers_relay.on_request = lambda _: None


@pytest.fixture(scope="module")
def layer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layer")
    shapes.layer(folder / "made.parquet", "footprints", ROWS)
    marquet.convert(folder / "made.parquet", f"{folder}/parts/", row_group_size=10_000, file_size_mb=4)
    return folder / "parts"


@pytest.fixture
def source(layer, bucket):
    for path in layer.glob("*.parquet"):
        bucket.put(f"in/{path.name}", path.read_bytes())
    return f"{bucket.url}/in/"


def tables(bucket, prefix):
    """For each directory, its files in the order of their names."""
    names = sorted(name for name in bucket.names() if name.startswith(prefix))
    by_directory = itertools.groupby(names, lambda name: name[len(prefix) :].rpartition("/")[0])
    return {key: [pq.read_table(io.BytesIO(bucket.get(name))) for name in own] for key, own in by_directory}


def assert_same(bucket):
    one, many = tables(bucket, "one/"), tables(bucket, "many/")
    assert one and list(one) == list(many)
    for key in one:
        assert pa.concat_tables(one[key]).equals(pa.concat_tables(many[key])), key
    assert all(name.startswith(("in/", "one/", "many/")) for name in bucket.names())
    return [table for own in many.values() for table in own]


def both(run, source, bucket, client, name="", **options):
    one = run(source, f"{bucket.url}/one/{name}", **options)
    many = run(source, f"{bucket.url}/many/{name}", client=client, **options)
    assert [one[key] for key in ["rows_written", "rows_rejected"]] == [many["rows_written"], many["rows_rejected"]]
    return many


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sort": "hilbert"},
        {"sort": "height desc"},
        {"partition_by": "levels"},
        {"partition_by": "kind", "sort": "hilbert", "dst_crs": "EPSG:3857"},
        {"where": "height > 9", "columns": ["id", "name"], "bbox": (3e5, 4e6, 6e5, 4.5e6)},
        {"where": "height < 0", "sort": "id"},
        {"limit": 70_001},
        {"limit": 1000, "sort": "name"},
        {"name": "all.parquet", "sort": "hilbert"},
        {"name": "all.parquet"},
    ],
    ids=str,
)
def test_a_cluster_writes_what_one_process_writes(source, bucket, client, options):
    both(marquet.convert, source, bucket, client, **options)
    assert_same(bucket)


def test_prepare_is_shared_out_evenly_and_has_one_summary(source, bucket, client):
    summary = both(marquet.prepare, source, bucket, client)
    files = assert_same(bucket)
    assert len(files) == summary["files_written"] == 3 and summary["rows_read"] == ROWS
    assert all(abs(len(table) - ROWS / 3) < ROWS / 20 for table in files)
    assert marquet.check(f"{bucket.url}/many/", deep=True)


def test_a_key_that_most_rows_share_still_balances(source, bucket, client):
    both(marquet.convert, source, bucket, client, add={"skewed": "id % 50 = 0"}, sort="skewed")
    assert max(map(len, assert_same(bucket))) < ROWS / 2


def test_every_mode_changes_a_dataset_as_one_process_does(source, bucket, client):
    for options in [
        {"where": "id % 3 = 0"},
        {"where": "id % 3 = 1", "append": True},
        {"where": "id % 2 = 0", "upsert": "id"},
        {"where": "levels < 3", "replace_partitions": True},
        {"where": "levels = 5", "overwrite": True},
    ]:
        both(marquet.convert, source, bucket, client, partition_by="levels", **options)
        one, many = (marquet.scan(f"{bucket.url}/{name}/", sort="id").to_arrow() for name in ["one", "many"])
        assert one.equals(many), options


def test_text_files_get_one_schema_and_one_file_of_rejects(bucket, client):
    def rows(late):
        return "id;v;day;lon;lat\n" + "".join(f"{n};{n};03/04/2025;8,5;{n % 80}\n" for n in range(60_000)) + late

    for name, late in enumerate(["1;2;25/04/2025;1;1\n", "1;2,5;03/04/2025;1;1\n", "1;2;3;4;5;6\nx;1;;1;1\n"]):
        bucket.put(f"in/{name}.csv", rows(late).encode())
    marquet.convert(f"{bucket.url}/in/", f"{bucket.url}/one/", rejects="one.csv")
    assert (
        marquet.convert(f"{bucket.url}/in/", f"{bucket.url}/many/", rejects="many.csv", client=client)["files_written"]
        > 1
    )
    assert [str(kind) for kind in assert_same(bucket)[0].schema.types[:3]] == ["string", "double", "date32[day]"]
    assert Path("one.csv").read_text() == Path("many.csv").read_text() and "2.csv" in Path("one.csv").read_text()


def test_stac_files_get_one_schema_and_come_back_whole(bucket, client):
    late = [{"gsd": 10}, {"gsd": 0.5, "view": {"angle": 1}}, {"view": {"name": "x"}}]
    items = [documents.item(n, late[n // 3000] if n % 3000 == 2999 else {}) for n in range(9000)]
    for part in range(3):
        bucket.put(f"in/{part}.ndjson", Path(documents.lines("part", items[part * 3000 :][:3000])).read_bytes())
    assert both(marquet.convert, f"{bucket.url}/in/", bucket, client)["files_written"] > 1
    assert_same(bucket)
    documents.assert_equal(documents.back(f"{bucket.url}/many/"), items)
    both(marquet.convert, f"{bucket.url}/in/", bucket, client, partition_by="collection", overwrite=True)
    assert_same(bucket)


@pytest.mark.parametrize(("method", "count"), [(b"GET", 9), (b"PUT", 1), (b"PUT", 4), (b"PUT", 6)])
def test_killed_workers_neither_lose_nor_double_rows(source, bucket, client, workers_relay, method, count):
    victims, seen = list(client.run(os.getpid).values())[:2], itertools.count(1)

    def kill(head):
        if head.startswith(method) and next(seen) == count:
            while victims:
                os.kill(victims.pop(), signal.SIGKILL)

    workers_relay.on_request = kill
    both(marquet.prepare, source, bucket, client)
    assert not victims and sum(map(len, assert_same(bucket))) == ROWS


def test_a_failed_job_keeps_its_error_and_leaves_nothing(source, bucket, client):
    before, options = (
        bucket.names(),
        {"add": {"v": f"100 // (id - {ROWS - 1}) + cast(case when id = {ROWS - 1} then 'x' end as int)"}},
    )
    with pytest.raises(errors.DataError) as alone:
        marquet.convert(source, f"{bucket.url}/one/", **options)
    for more in [{}, {"sort": "hilbert"}]:
        with pytest.raises(type(alone.value)) as spread:
            marquet.convert(source, f"{bucket.url}/many/", client=client, **options, **more)
        assert str(spread.value) == str(alone.value) and bucket.names() == before


def test_a_path_that_workers_cannot_see_is_an_error_before_any_work(layer, bucket, client, workers_relay):
    # The descriptor is this process's own, as a disk is one machine's.
    descriptor = os.dup2(os.open(layer, os.O_RDONLY), 900)
    with pytest.raises(errors.NotFoundError, match="on the worker"):
        marquet.convert(f"/proc/self/fd/{descriptor}/", "out/", client=client)
    workers_relay.on_request = lambda _: True
    with pytest.raises(errors.AccessError, match="on the worker"):
        marquet.convert(layer, f"{bucket.url}/out/", client=client)
    assert not list(Path().iterdir()) and not bucket.names()


def test_another_version_on_a_worker_is_an_error_before_any_work(layer, client):
    def claim(version):
        client.run(lambda: setattr(__import__("marquet"), "__version__", version))

    claim("0.0.0")
    try:
        with pytest.raises(errors.MarquetError, match=r"has marquet 0\.0\.0"):
            marquet.convert(layer, "out/", client=client)
    finally:
        claim(marquet.__version__)
    assert not list(Path().iterdir())


def test_only_files_can_be_shared_out(client):
    with pytest.raises(errors.UsageError, match="files"):
        marquet.convert(pa.table({"a": [1]}), "out.parquet", client=client)
    with pytest.raises(errors.MarquetError, match="AttributeError"):
        marquet.convert(write("in.csv", "a\n1"), "out.parquet", client=types.SimpleNamespace())
    fails(f"convert - out/ --from csv --scheduler {client.scheduler.address}", "only files", stdin=b"a\n1", code=2)


def test_the_command_uses_a_scheduler_and_a_shared_disk(layer, client):
    Path("in").symlink_to(layer)
    assert ok(f"prepare in/ many/ --scheduler {client.scheduler.address}")["files_written"] == 3
    ok("prepare in/ one/")
    assert pq.read_table("many").equals(pq.read_table("one")) and len(list(Path("many").iterdir())) == 3


def test_an_interrupt_stops_the_workers_and_leaves_nothing(source, bucket, client, workers_relay):
    before, line = bucket.names(), f"prepare {source} {bucket.url}/many/ --scheduler {client.scheduler.address}"
    with subprocess.Popen(words(line)) as command:
        sent = itertools.count()
        workers_relay.on_request = lambda head: head.startswith(b"PUT") and not next(sent) and command.send_signal(2)
        assert command.wait(60) == 130
    time.sleep(1)
    assert bucket.names() == before


def test_to_dask_has_the_pruned_splits_with_their_bounds(source, bucket, client):
    url, box = f"{bucket.url}/sorted/", (-124.0, 36.0, -122.0, 38.0)
    marquet.prepare(source, url, row_group_size=5000, file_size_mb=2)
    whole, scan = marquet.scan(url).to_dask(), marquet.scan(url, bbox=box, where="levels > 2", dst_crs="EPSG:3857")
    frame = scan.to_dask()
    assert 1 < frame.npartitions < whole.npartitions and frame.crs == frame.spatial_partitions.crs == "EPSG:3857"
    assert_geodataframe_equal(
        client.compute(frame).result().reset_index(drop=True), scan.to_geopandas(), check_dtype=False
    )
    for bounds, part in zip(frame.spatial_partitions, frame.partitions, strict=True):
        assert shapely.covers(bounds, np.array(client.compute(part).result().geometry)).all()
    assert client.compute(whole["levels"].sum()).result() == marquet.scan(url).to_geopandas()["levels"].sum()
    assert isinstance(marquet.scan(url, where="id < 0").to_dask().compute(), geopandas.GeoDataFrame)
    with pytest.raises(errors.UsageError):
        marquet.scan(url, limit=5).to_dask()


def test_to_dask_keeps_large_integers_exact_when_only_some_partitions_have_nulls(client):
    Path("in").mkdir()
    for name, columns in enumerate([{}, {"n": [2**53 + 1], "flag": [True]}]):
        frame = geopandas.GeoDataFrame({"id": [name]} | columns, geometry=[shapely.Point(name, 0)], crs=4326)
        frame.to_parquet(f"in/{name}.parquet")
    frame = marquet.scan("in/").to_dask()
    assert all(client.compute(part).result().dtypes.equals(frame.dtypes) for part in frame.partitions)
    assert client.compute(frame["n"].max()).result() == 2**53 + 1
