"""The real SDK, against a loopback server."""

import asyncio
import functools
import json
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import httpx
import marquet
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from earthscope_sdk import AsyncEarthScopeClient, EarthScopeClient

from bench.earthscope import asking, serving
from bench.harness import ROOT
from bench.makers import gnss
from tests.command import ok

ORDER = [(name, "ascending") for name in ["igs", "system", "satellite", "obs_code", "timestamp"]]


@functools.cache
def sparse(station, day):
    table = gnss.observations(station, day % 7)
    table = table.take(list(range(0, len(table), 101)))
    return table.set_column(0, "timestamp", pc.add(table[0], pa.scalar((day - day % 7) * gnss.DAY, pa.duration("ms"))))


@pytest.fixture
def api(monkeypatch):
    with serving(sparse) as server:
        monkeypatch.setenv("ES_RESOURCES__API_URL", server.url)
        yield server


@pytest.fixture
def plan(api):
    with EarthScopeClient() as client:
        yield lambda *size, **more: client.data.gnss_observations(**asking(*size), **more)


def download(api, plan, output="gnss", **options):
    """The requests that it made, as station, first day and last day."""
    api.asked.clear()
    assert marquet.earthscope.download(plan, output, **options).requests == len(api.asked)
    return sorted((station, *((time - gnss.FIRST_DAY) / gnss.DAY for time in times)) for station, *times in api.asked)


def assert_same(plan, table=None):
    expected, actual = plan.fetch(), table or ds.dataset("gnss", partitioning="hive").to_table()
    assert actual.select(expected.column_names).sort_by(ORDER).equals(expected.sort_by(ORDER))


def test_days_are_sorted_and_a_rerun_fetches_only_what_is_missing(api, plan):
    assert len(download(api, plan(2, 2, 0.5))) == 6
    [path] = Path("gnss/year=2025/month=7/day=21").iterdir()
    day = pq.ParquetFile(path).read()
    assert day.equals(day.sort_by(ORDER)) and len(day) == len(sparse(0, 1)) + len(sparse(1, 1))
    record = json.loads(pq.read_metadata(path).metadata[b"marquet:download"])
    start = int(gnss.FIRST_DAY + gnss.DAY) * 1000
    assert record["series"]["01"] == {"name": "AC0100USA", "periods": [[start, start + gnss.DAY * 1000]]}
    assert download(api, plan(2, 2, 0.5)) == []
    longer = [(station, *days) for station in [0, 1] for days in [(0, 0.5), (2.5, 3)]]
    assert download(api, plan(3, 3).group_by_station()) == [*longer, (2, 0, 1), (2, 1, 2), (2, 2, 3)]
    shutil.rmtree(path.parent)
    assert download(api, plan(3, 3)) == [(station, 1, 2) for station in range(3)]
    assert_same(plan(3, 3))


def test_a_period_without_data_and_the_rest_of_today_are_asked_for_again(api, plan):
    api.rows = lambda station, day: None if (station, day) == (1, 0) or day == 1 else sparse(station, day)
    download(api, plan(2, 3))
    api.rows = sparse
    assert download(api, plan(2, 3)) == [(0, 1, 2), (1, 0, 1), (1, 1, 2)]
    assert_same(plan(2, 3))
    shutil.rmtree("gnss")
    today = int(time.time() * 1000 - gnss.FIRST_DAY) // gnss.DAY
    noon = pa.scalar(int(gnss.FIRST_DAY + (today + 0.5) * gnss.DAY), pa.timestamp("ms", "UTC"))
    api.rows = lambda station, day: sparse(station, day).filter(pc.field("timestamp") < noon)
    download(api, plan(1, 1, today))
    api.rows = sparse
    download(api, plan(1, 1, today))
    assert_same(plan(1, 1, today))


def test_what_could_double_rows_or_mix_fields_is_refused(api, plan):
    download(api, plan(1, 2))
    for other in [{"field": ["snr"]}, {"system": "G"}, {"meta_fields": ["igs", "edid"]}]:
        with pytest.raises(marquet.SchemaError, match=next(iter(other))):
            download(api, plan(1, 3, **other))
    with pytest.raises(marquet.UsageError, match="where"):
        download(api, plan(1, 3), where="snr > 40")
    with pytest.raises(marquet.ExistsError, match="already has these rows of AC0000USA"):
        marquet.convert(shutil.copytree("gnss", "copy"), "gnss", append=True, partition_by="year, month, day")
    marquet.convert("gnss", "part/", where="snr > 40", partition_by="year, month, day")
    marquet.convert(pq.read_table("gnss"), "table/", partition_by="year, month, day")
    pq.write_to_dataset(pq.read_table("gnss"), "foreign", ["year", "month", "day"])
    for output in ["part", "table", "foreign"]:
        with pytest.raises(marquet.ExistsError, match="no download record"):
            download(api, plan(1, 3), output)
    with pytest.raises(TypeError, match="gnss_observations"):
        marquet.earthscope.download([], "gnss")
    assert_same(plan(1, 2))


def test_the_record_survives_compaction_in_a_bucket(api, plan, bucket):
    for stations in [1, 2]:
        download(api, plan(stations, 2), bucket.url, partition_by="igs", sort="timestamp")
    download(api, plan(2, 3), bucket.url, partition_by="igs")
    ok(f"convert {bucket.url}/ {bucket.url}/ --overwrite --partition-by igs")
    assert len(bucket.names()) == 2 and len(download(api, plan(2, 4), bucket.url, partition_by="igs")) == 2
    assert_same(plan(2, 4), marquet.scan(f"{bucket.url}/").to_arrow())


def test_a_day_that_is_deleted_after_compaction_is_fetched_again(api, plan):
    for stations in [1, 2]:
        download(api, plan(stations, 3))
    ok("convert gnss/ gnss/ --overwrite --partition-by year,month,day")
    shutil.rmtree("gnss/year=2025/month=7/day=21")
    assert len(download(api, plan(2, 3))) == 2 and not download(api, plan(2, 3))
    assert_same(plan(2, 3))


def test_an_async_plan_is_awaited_and_a_failure_keeps_the_whole_days(api, plan):
    async def run():
        async with AsyncEarthScopeClient() as client:
            return await marquet.earthscope.download(client.data.gnss_observations(**asking(2, 4)), "gnss")

    api.rows = lambda station, day: 1 / 0 if (station, day) == (1, 2) else sparse(station, day)
    with pytest.raises(httpx.TransportError):
        asyncio.run(run())
    assert_same(plan(2, 2))
    api.rows = sparse
    assert asyncio.run(run()).requests == 4
    assert_same(plan(2, 4))


KILLED = """
import earthscope_sdk, marquet, marquet._download
from bench.earthscope import asking
plan = earthscope_sdk.EarthScopeClient().data.gnss_observations(**asking(3, 21)).plan()
print(flush=True)
marquet.earthscope.download(plan, "gnss")
"""


def test_killed_at_random_moments_it_ends_with_the_rows_of_fetch(api, plan, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    rng = random.Random(1)
    for _ in range(8):
        with subprocess.Popen([sys.executable, "-c", KILLED], stdout=subprocess.PIPE) as process:
            assert process.stdout.readline()
            # However slow the machine, there is something to resume from.
            while process.poll() is None and not list(Path("gnss").glob("year=*/*/*/*.parquet")):
                time.sleep(0.01)
            time.sleep(rng.uniform(0.02, 0.4))
            process.kill()
    assert len(download(api, plan(3, 21))) < 63
    assert_same(plan(3, 21))
    assert not list(Path("gnss").rglob(".*"))
