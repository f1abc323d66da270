from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from tests import tables
from tests.command import converted, fails, ok


def group_sizes(path):
    metadata = pq.read_metadata(path)
    return [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]


@pytest.mark.parametrize("rows", [1, 7, 129, 45_000])
def test_every_encoding_reads_back_equal_in_three_readers(rows):
    table = tables.of_every_type(rows, seed=rows)
    pq.write_table(table, "in.parquet", row_group_size=7001)
    ours, _ = converted("in.parquet", "--row-group-size 44000")
    assert ours.equals(pq.read_table("in.parquet"))
    assert pl.read_parquet("out.parquet").equals(pl.read_parquet("in.parquet"))
    assert duckdb.sql("from 'out.parquet'").to_arrow_table().equals(duckdb.sql("from 'in.parquet'").to_arrow_table())


@pytest.mark.parametrize(("rows", "seed"), [(1, 0), (9, 1), (300, 2), (300, 3), (300, 4), (43_000, 5)])
def test_any_nesting_reads_back_equal_in_three_readers(rows, seed):
    table = tables.nested(rows, seed)
    with pa.ipc.new_file("in.arrow", table.schema) as writer:
        writer.write_table(table, max_chunksize=rows // 7 + 1)
    ours, _ = converted("in.arrow")
    pq.write_table(table, "theirs.parquet", write_page_index=True)
    assert ours.equals(pq.read_table("theirs.parquet"))
    assert pl.read_parquet("out.parquet").equals(pl.read_parquet("theirs.parquet"))
    assert duckdb.sql("from 'out.parquet'").fetchall() == duckdb.sql("from 'theirs.parquet'").fetchall()
    chunks = [pq.read_metadata(name).row_group(0).to_dict()["columns"] for name in ["out.parquet", "theirs.parquet"]]
    counts = [[(chunk["num_values"], chunk["statistics"]["null_count"]) for chunk in own] for own in chunks]
    assert counts[0] == counts[1]
    ok("convert out.parquet again.parquet")
    assert Path("again.parquet").read_bytes() == Path("out.parquet").read_bytes()


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_zstd_pages_of_both_versions_are_read(version):
    pq.write_table(tables.of_every_type(3000, seed=2), "in.parquet", compression="zstd", data_page_version=version)
    assert converted("in.parquet")[0].equals(pq.read_table("in.parquet"))


def test_statistics_hold_the_values_of_each_group():
    pq.write_table(
        tables.of_every_type(25_000, seed=1).drop_columns(
            [name + suffix for name in ["list", "map"] for suffix in ["", "_sparse", "_gappy", "_null"]]
        ),
        "in.parquet",
    )
    converted("in.parquet", "--row-group-size 24000")
    file = pq.ParquetFile("out.parquet")
    for group in range(file.num_row_groups):
        for index, values in enumerate(file.read_row_group(group).columns):
            chunk = file.metadata.row_group(group).column(index)
            statistics, (least, most) = chunk.statistics, pc.min_max(values).as_py().values()
            assert statistics.null_count == values.null_count
            assert chunk.has_column_index and chunk.has_offset_index
            if isinstance(least, str):
                assert statistics.min <= least and most <= statistics.max and least.startswith(statistics.min)
            else:
                assert (statistics.min, statistics.max) == (least, most)


def test_pyarrow_prunes_by_float_statistics_also_beside_nan():
    values = np.arange(1600.0)
    values[[5, *range(1500, 1600)]] = np.nan
    pq.write_table(
        pa.table({"x": values, "f": values.astype("f4"), "s": [{"y": value} for value in values]}), "in.parquet"
    )
    converted("in.parquet", "--row-group-size 100")
    (fragment,) = ds.dataset("out.parquet").get_fragments()
    for field in [pc.field("x"), pc.field("f"), pc.field("s", "y")]:
        kept = [part.row_groups[0].id for part in fragment.split_by_row_group((field >= 250) & (field < 350))]
        assert {2, 3} <= set(kept) <= {0, 2, 3, 15}


@pytest.mark.parametrize("codec", ["zstd", "snappy", "gzip", "lz4", "brotli", "none"])
def test_codecs(codec):
    pq.write_table(tables.of_every_type(300, seed=2), "in.parquet")
    assert converted("in.parquet", f"--compression {codec}")[0].equals(pq.read_table("in.parquet"))
    chunks = pq.read_metadata("out.parquet").row_group(0).to_dict()["columns"]
    assert {chunk["compression"] for chunk in chunks} == {codec.upper().replace("NONE", "UNCOMPRESSED")}


def test_a_higher_level_gives_a_smaller_file_and_an_impossible_one_is_refused():
    pq.write_table(pa.table({"t": [f"item {index * index}" for index in range(50_000)]}), "in.parquet")
    low, high = (converted("in.parquet", f"--compression-level {level}")[1]["bytes_written"] for level in [-5, 15])
    assert high < low
    fails("convert in.parquet x.parquet --compression-level 23", "22", code=2)


def test_row_groups_are_exact_when_asked_and_smaller_when_rows_are_wide():
    pq.write_table(pa.table({"n": range(250_000)}), "narrow.parquet")
    pq.write_table(pa.table({"t": [f"{row:1000}" for row in range(100_000)]}), "wide.parquet")
    converted("narrow.parquet")
    assert group_sizes("out.parquet") == [100_000, 100_000, 50_000]
    converted("narrow.parquet", "--row-group-size 249 --limit 1000")
    assert group_sizes("out.parquet") == [249] * 4 + [4]
    converted("wide.parquet")
    assert max(group_sizes("out.parquet")) < 40_000
    table, _ = converted("wide.parquet", "--row-group-size 99999 --memory 128MB")
    assert group_sizes("out.parquet") == [99_999, 1]
    assert table.equals(pq.read_table("wide.parquet"))


def test_the_file_does_not_depend_on_threads_or_on_how_the_input_is_cut():
    table, files = tables.of_every_type(30_000, seed=3), set()
    for threads, rows in [(1, 30_000), (8, 777)]:
        pq.write_table(table, "in.parquet", row_group_size=rows)
        ok(f"convert in.parquet out.parquet --overwrite --threads {threads}")
        files.add(Path("out.parquet").read_bytes())
    assert len(files) == 1


def test_footer_keys_field_metadata_and_a_pandas_index_survive():
    frame = pd.DataFrame(
        {"a": [1, 2], "kind": pd.Categorical(["x", "y"], ["z", "y", "x"], ordered=True)},
        index=pd.Index([7, 9], name="key"),
    )
    table = pa.Table.from_pandas(frame)
    schema = table.schema.set(0, table.schema[0].with_metadata({"unit": "m"}))
    pq.write_table(table.cast(schema.with_metadata(schema.metadata | {b"owner": b"us"})), "in.parquet")
    ours, _ = converted("in.parquet")
    assert (ours.schema.metadata[b"owner"], ours.schema[0].metadata) == (b"us", {b"unit": b"m"})
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), frame)
    converted("in.parquet", "--columns a")
    assert pd.read_parquet("out.parquet").to_dict("list") == {"a": [1, 2]}
