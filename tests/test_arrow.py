from pathlib import Path

import duckdb
import geopandas as gpd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import ipc

from tests import tables
from tests.command import converted, fails, geo, ok, run, write


def save(table, name, compression=None):
    new = ipc.new_stream if name.endswith("s") else ipc.new_file
    with new(name, table.schema, options=ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, max_chunksize=300)
    return name


@pytest.mark.parametrize("name", ["in.arrow", "in.arrows"])
@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
def test_files_and_streams_round_trip_also_through_pipes(name, compression):
    table = tables.of_every_type(1000, seed=4)
    ok(f"convert {save(table, name, compression)} out.arrow")
    assert ipc.open_file("out.arrow").read_all().equals(table)
    assert ipc.open_stream(run("convert - - --to arrow", Path(name).read_bytes()).stdout).read_all().equals(table)


@pytest.mark.parametrize("name", ["in.arrow", "in.arrows"])
@pytest.mark.parametrize("missing", [8, 200])
def test_a_cut_file_is_an_error(name, missing):
    save(pa.table({"n": range(1000)}), name)
    fails(f"convert {write(name, Path(name).read_bytes()[:-missing])} out.parquet", "cut short")


def test_views_and_dictionaries_from_polars():
    frame = pl.DataFrame({"s": ["a", None, "long " * 9], "c": pl.Series(["x", "y", None], dtype=pl.Categorical)})
    frame.lazy().sink_ipc("in.arrow")
    assert converted("in.arrow")[0].to_pydict() == frame.to_dict(as_series=False)


def test_seconds_stay_times_for_other_readers():
    converted(save(pa.table({"t": pa.array([86400], pa.timestamp("s"))}), "in.arrow"))
    assert duckdb.sql("select t::text from 'out.parquet'").fetchall() == [("1970-01-02 00:00:00",)]


def test_geometry_travels_as_geoarrow():
    frame = tables.shapes(50, seed=1, crs=3857)
    ok(f"convert {save(pa.table(frame.to_arrow()), 'in.arrow')} out.parquet")
    assert geo("out.parquet")["columns"]["geometry"]["crs"]["id"]["code"] == 3857
    ok("convert out.parquet out.arrow")
    back = gpd.GeoDataFrame.from_arrow(ipc.open_file("out.arrow").read_all())
    assert back.crs == frame.crs
    assert back.to_wkb().equals(frame.to_wkb())
