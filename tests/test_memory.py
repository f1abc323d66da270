from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bench.harness import ROOT
from bench.makers import larger, text
from tests.command import fails, ok, peak_rss

MB = 1_000_000


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("large")
    text.assets(str(directory / "once.csv"), 100_000)
    larger.repeated(str(directory / "assets.csv"), str(directory / "once.csv"), 15, True)
    text.quoted(str(directory / "quoted-once.csv"), 10_000)
    larger.repeated(str(directory / "quoted.csv"), str(directory / "quoted-once.csv"), 15, True)
    text.wide(str(directory / "wide.csv"), 5000)
    (directory / "digits.csv").write_text("a,b,c\n" + "1,2,3\n" * 20_000_000)
    noise = np.random.default_rng(0).random((8, 4_000_000))
    pq.write_table(pa.table(list(noise), list("abcdefgh")), directory / "one-group.parquet", row_group_size=10**9)
    return directory


@pytest.mark.parametrize(
    ("source", "rest"),
    [
        ("assets.csv", "out.parquet --xy lon,lat"),
        ("assets.csv", "out.csv"),
        ("quoted.csv", "out.parquet"),
        ("wide.csv", "out.parquet"),
        ("digits.csv", "out.parquet"),
        ("one-group.parquet", "out.parquet"),
    ],
)
def test_many_threads_in_little_memory_neither_deadlock_nor_overrun(inputs, source, rest):
    assert peak_rss(f"convert {inputs / source} {rest} --threads 32 --memory 128MB") < 128 * MB


@pytest.mark.parametrize("megabytes", [64, 256])
def test_other_settings_hold_also_with_a_remote_output(inputs, bucket, megabytes):
    line = f"convert {inputs / 'assets.csv'} {bucket.url}/out.parquet --threads 32 --memory {megabytes}MB"
    assert peak_rss(line) < megabytes * MB


def test_a_row_group_may_be_larger_than_memory(inputs):
    source = inputs / "one-group.parquet"
    assert peak_rss(f"convert {source} out.parquet --row-group-size 4000000 --memory 128MB") < 128 * MB
    assert pq.read_metadata("out.parquet").num_row_groups == 1
    assert pq.read_table("out.parquet").equals(pq.read_table(source))


@pytest.mark.parametrize("order", ["hilbert", "'operator, updated desc'"])
@pytest.mark.parametrize("megabytes", [64, 128])
def test_a_sort_stays_within_memory(inputs, order, megabytes):
    line = f"prepare {inputs / 'assets.csv'} out.parquet --xy lon,lat --sort {order} --threads 32"
    assert peak_rss(f"{line} --memory {megabytes}MB") < megabytes * MB
    assert pq.read_metadata("out.parquet").num_rows == 1_500_000


def test_what_cannot_fit_is_refused_with_a_setting_that_is_enough():
    pq.write_table(pa.table({"a": [2, 1], "b": [b"x" * 30 * MB, b""]}), "in.parquet")
    line = "convert in.parquet out.parquet --sort a"
    setting = fails(f"{line} --memory 64MB", "needs").split("Give --memory ")[1].split("MB")[0]
    assert peak_rss(f"{line} --memory {setting}MB") < int(setting) * MB


def test_thousands_of_files_are_planned_within_memory():
    ok(f"convert {ROOT / 'examples/sites.tsv'} one.parquet --encoding latin-1 --xy lon,lat")
    Path("many").mkdir()
    for number in range(5000):
        Path(f"many/{number}.parquet").hardlink_to("one.parquet")
    assert peak_rss("extract many out.parquet --bbox -100,30,-90,40 --memory 96MB") < 96 * MB


@pytest.mark.parametrize("extension", ["parquet", "csv", "geojson", "arrow"])
def test_many_files_are_read_within_memory_or_refused(extension):
    ok(f"convert {ROOT / 'examples/sites.tsv'} one.{extension} --encoding latin-1 --xy lon,lat --limit 2")
    for number in range(30_000):
        Path(f"many/part={number // 1000}").mkdir(parents=True, exist_ok=True)
        Path(f"many/part={number // 1000}/{number}.{extension}").hardlink_to(f"one.{extension}")
    assert peak_rss("extract many out.parquet --bbox -180,0,0,90 --memory 128MB") < 128 * MB
    assert pq.read_metadata("out.parquet").num_rows == 60_000
    fails("convert many other.parquet --memory 64MB", "too small to keep track of", "files")
