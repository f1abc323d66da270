import gzip
import io
import os
from pathlib import Path

import duckdb
import geopandas as gpd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

from bench import servers
from bench.makers import text
from tests.command import converted, fails, ok, write

# Incompressible, and larger than one part of an upload.
LARGE = pa.table({"x": np.random.default_rng(0).random(2_500_000)})


@pytest.fixture(scope="module")
def assets(tmp_path_factory):
    path = tmp_path_factory.mktemp("assets") / "big.tsv.gz"
    text.assets(str(path), 120_000)
    return path


def test_the_main_job_agrees_with_duckdb_and_shapely(bucket, assets):
    ok(f"convert {bucket.put('big.tsv.gz', assets.read_bytes())} sites.parquet --encoding latin-1 --xy lon,lat")
    ok("extract sites.parquet county.parquet --bbox -122.5,37.2,-121.7,38 --columns asset_id,capacity_mw")
    expected = duckdb.sql(f"from read_csv('{assets}', encoding = 'latin-1')").to_arrow_table()
    points = shapely.points(expected["lon"], expected["lat"])
    assert pq.read_table("sites.parquet", columns=expected.column_names).equals(expected)
    assert (gpd.read_parquet("sites.parquet").geometry.to_numpy() == points).all()
    inside = shapely.intersects(points, shapely.box(-122.5, 37.2, -121.7, 38))
    county = gpd.read_parquet("county.parquet")
    assert inside.any() and (county.geometry.to_numpy() == points[inside]).all()
    assert (
        county.drop(columns="geometry").to_dict("list")
        == expected.filter(inside).select(["asset_id", "capacity_mw"]).to_pydict()
    )


def test_a_broken_connection_resumes_where_it_stopped(bucket, relay, assets):
    url = bucket.put("big.tsv.gz", assets.read_bytes())
    whole, _ = converted(assets, "--encoding latin-1")
    relay.break_after = 1_500_000
    assert converted(url, "--encoding latin-1")[0].equals(whole)
    assert relay.breaks > 3
    assert relay.bytes_sent < 1.2 * assets.stat().st_size


def test_a_remote_file_is_streamed_and_not_downloaded(bucket, relay):
    body = gzip.compress(b"x\n" + "\n".join(map(str, LARGE["x"].to_pylist())).encode(), 1)
    summary = ok(f"convert {bucket.put('in.csv.gz', body)} out.parquet --limit 10 --temp-dir missing --memory 64MB")
    assert summary["bytes_read"] <= relay.bytes_sent < len(body) / 3


def test_a_file_that_changes_while_it_is_read_is_an_error(bucket, relay, assets):
    url = bucket.put("big.tsv.gz", assets.read_bytes())
    relay.on_request = lambda _: len(relay.requests) == 4 and bucket.put("big.tsv.gz", assets.read_bytes() + b"\0")
    fails(f"convert {url} out.parquet --encoding latin-1", "changed while")


def test_globs_and_keys_with_odd_characters(bucket):
    for number, key in enumerate(["in/a b+%20é.csv", "in/b[1].csv", "in/deeper/c.csv", "inner.csv"]):
        bucket.put(key, f"n\n{number}\n")
    for pattern, expected in [
        ("in/*.csv", [0, 1]),
        ("in/**/*.csv", [0, 1, 2]),
        ("in/b[1].csv", [1]),
        ("in", [0, 1, 2]),
    ]:
        assert converted(f"'{bucket.url}/{pattern}'")[0]["n"].to_pylist() == expected


@pytest.mark.parametrize("rows", [10, LARGE.num_rows])
def test_output_is_published_whole_and_replaced_only_when_asked(bucket, rows):
    pq.write_table(LARGE[:rows], "in.parquet")
    ok(f"convert in.parquet {bucket.url}/out.parquet")
    assert pq.read_table(io.BytesIO(bucket.get("out.parquet"))).equals(LARGE[:rows])
    fails(f"convert in.parquet {bucket.url}/out.parquet", "--overwrite")
    ok(f"convert {bucket.url}/out.parquet {bucket.url}/out.parquet --overwrite --limit 3")
    assert pq.read_table(io.BytesIO(bucket.get("out.parquet"))).num_rows == 3


@pytest.mark.parametrize(("rows", "method"), [(10, b"PUT"), (LARGE.num_rows, b"POST")])
def test_a_file_that_appears_at_the_last_moment_is_kept(bucket, relay, rows, method):
    pq.write_table(LARGE[:rows], "in.parquet")
    relay.on_request = lambda head: (
        head.startswith(method) and b"?uploads" not in head and bucket.put("out.parquet", "theirs")
    )
    fails(f"convert in.parquet {bucket.url}/out.parquet", "already exists")
    assert (bucket.get("out.parquet"), bucket.uploads("out.parquet")) == (b"theirs", [])


def test_a_failed_job_aborts_its_upload(bucket, relay):
    write("in.csv", "x\n" + "\n".join(map(str, LARGE["x"].to_pylist())) + "\n1,2\n")
    fails(f"convert in.csv {bucket.url}/out.parquet", "2 fields")
    assert any(b"partNumber" in request for request in relay.requests)
    assert (bucket.names(), bucket.uploads("out.parquet")) == ([], [])


def test_each_failure_has_its_own_cause_and_shows_no_secret(bucket, monkeypatch):
    url = bucket.put("in.csv", "a\n1\n")
    write("in.csv", "a\n1\n")
    fails(f"convert {bucket.url}/missing.csv out.parquet", "no such file")
    fails(f"convert {bucket.put('empty.csv', '')} out.parquet", "empty")
    fails("convert s3://no-such-bucket/in.csv out.parquet", "bucket does not exist")
    fails(f"convert {url} out.parquet --storage-option endpoint=http://127.0.0.1:{servers.free_port()}", "cannot reach")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    for line in [f"convert {url} out.parquet", f"convert in.csv {bucket.url}/out.parquet"]:
        message = fails(line, "refused the credentials")
        assert "wrong-secret" not in message and servers.KEY not in message
    assert os.listdir(os.environ["TMPDIR"]) == [] and not Path("out.parquet").exists()
