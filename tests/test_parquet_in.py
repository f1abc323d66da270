import json
import uuid
from datetime import datetime
from pathlib import Path

import duckdb
import geopandas as gpd
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import pytest
import shapely

from tests import tables
from tests.command import column, converted, fails, geo, ok, write

POINT = shapely.Point(1, 2).wkb


def save(key, name="in.parquet", **columns):
    pq.write_table(pa.table(columns or {"geometry": [POINT]}, metadata={"geo": json.dumps(key)}), name)
    return name


def key_of(version="1.1.0", **column):
    return {
        "version": version,
        "primary_column": "geometry",
        "columns": {"geometry": {"encoding": "WKB", "geometry_types": []} | column},
    }


def test_a_draft_version_with_a_wkt_crs_and_extended_z():
    key = key_of("0.1.0", crs=pyproj.CRS(32610).to_wkt(), geometry_type="Point")
    table, _ = converted(save(key, geometry=[shapely.to_wkb(shapely.Point(1, 2, 3), flavor="extended")]))
    assert table["geometry"].to_pylist() == [shapely.to_wkb(shapely.Point(1, 2, 3), flavor="iso")]
    assert gpd.read_parquet("out.parquet").crs == pyproj.CRS(32610)


@pytest.mark.parametrize("version", ["1.0", "1.1", "2.0"])
def test_each_version_is_written_read_by_others_and_passes_a_deep_check(version):
    frame = tables.shapes(200, seed=7, crs=3857)
    frame["centre"] = frame.centroid.set_crs(4326, allow_override=True)
    frame.to_parquet("in.parquet")
    ok(f"convert in.parquet out.parquet --geoparquet-version {version}")
    assert geo("out.parquet")["version"] == f"{version}.0"
    assert ("covering" in geo("out.parquet")["columns"]["geometry"]) == (version != "1.0")
    back = gpd.read_parquet("out.parquet")
    assert back.to_wkb().equals(frame.to_wkb()) and (back.crs, back.centre.crs) == (frame.crs, frame.centre.crs)
    assert duckdb.sql("select count(geometry::text) from 'out.parquet'").fetchall() == [(frame.geometry.count(),)]
    assert ok("check out.parquet --deep")["findings"] == []


def test_an_epoch_an_unnamed_crs_an_absent_crs_and_unknown_keys_survive():
    unnamed = {key: value for key, value in pyproj.CRS(32610).to_json_dict().items() if key != "id"}
    for described in [{"crs": unnamed, "epoch": 2021.47, "orientation": "counterclockwise", "x-note": [1]}, {}]:
        converted(save(key_of(**described)))
        written = geo("out.parquet")["columns"]["geometry"]
        assert {
            key: written[key] for key in written.keys() - {"encoding", "geometry_types", "bbox", "covering"}
        } == described


def test_a_crs_that_cannot_be_understood_must_be_named():
    fails(f"convert {save(key_of(crs='ESRI:54009'))} out.parquet", "ESRI:54009", "--src-crs")
    ok("convert in.parquet out.parquet -s 3857")


@pytest.mark.parametrize(
    "wkt",
    [
        "POINT Z (1 2 3)",
        "LINESTRING (0 0, 1 1)",
        "POLYGON ((0 0, 1 0, 1 1, 0 0))",
        "MULTIPOINT ((1 2))",
        "MULTILINESTRING ((0 0, 1 1))",
        "MULTIPOLYGON (((0 0, 1 0, 1 1, 0 0)))",
    ],
)
def test_native_layouts_in_parquet_and_arrow(wkt):
    frame = gpd.GeoDataFrame(geometry=shapely.from_wkt([wkt, None, wkt]), crs=4326)
    frame.to_parquet("in.parquet", geometry_encoding="geoarrow")
    table = pa.table(frame.to_arrow(geometry_encoding="geoarrow", interleaved=True))
    with pa.ipc.new_file("in.arrow", table.schema) as file:
        file.write(table)
    for source in ["in.parquet", "in.arrow"]:
        assert column(source, "geometry") == list(shapely.to_wkb(frame.geometry.to_numpy(), flavor="iso"))


def test_plain_wkb_is_geometry_only_when_geometry_is_asked_for():
    pq.write_table(pa.table({"geometry": [POINT, b"junk"], "geom": [POINT, None]}), "in.parquet")
    assert column("in.parquet", "geometry") == [POINT, b"junk"]
    fails("extract in.parquet x.parquet --bbox 0,0,3,3", "row 2", "invalid WKB")
    assert column("in.parquet", "geom", "--bbox 0,0,3,3 --geometry-column geom") == [POINT]


def test_feather_keeps_its_geo_key_true():
    tables.shapes(9, seed=1, crs=3857).to_feather("in.feather")
    ok("convert in.feather out.feather -s 32633")
    assert gpd.read_feather("out.feather").crs.to_epsg() == 32633
    converted("in.feather", "--no-geometry")
    assert b"geo" not in pq.read_metadata("out.parquet").metadata


def test_int96_does_not_wrap():
    times = [datetime(9999, 12, 31), datetime(1, 1, 1)]
    pq.write_table(
        pa.table({"t": times, "l": [[time] for time in times]}),
        "in.parquet",
        use_deprecated_int96_timestamps=True,
        store_schema=False,
    )
    assert converted("in.parquet")[0].to_pydict() == {"t": times, "l": [[time] for time in times]}


def test_uuid_and_json_keep_their_types_and_an_interval_is_refused():
    duckdb.sql(f"copy (select '{uuid.UUID(int=7)}'::uuid u, '[1]'::json j, interval 14 month i) to 'in.parquet'")
    fails("convert in.parquet out.parquet", '"i"', "months")
    converted("in.parquet", "--exclude-columns i")
    assert duckdb.sql("select typeof(u), typeof(j) from 'out.parquet'").fetchall() == [("UUID", "JSON")]


def test_damage_is_an_error():
    pq.write_table(pa.table({"n": range(1000)}), "in.parquet", compression="none", write_page_checksum=True)
    whole = Path("in.parquet").read_bytes()
    fails(f"convert {write('flipped.parquet', whole[:500] + b'!' + whole[501:])} out.parquet", "row group 0", "CRC")
    fails(f"convert {write('cut.parquet', whole[:-9])} out.parquet", "cut short")
