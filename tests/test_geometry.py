import duckdb
import geopandas as gpd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

from tests import tables
from tests.command import column, converted, fails, geo, notes, ok, write


def test_xy_gives_geoparquet_1_1_and_keeps_its_columns():
    table, summary = converted(write("in.csv", "lon,lat\n10.1,59.9\n-77,-12\n,1\n"), "--xy lon,lat")
    assert table.column_names == ["lon", "lat", "geometry", "bbox"]
    assert table["bbox"].type[0].type == pa.float32()
    assert table["bbox"].is_null().equals(table["geometry"].is_null())
    assert notes(summary)["null_geometry"]["count"] == 1
    key = geo("out.parquet")
    described = key["columns"]["geometry"]
    assert (key["version"], described["geometry_types"], described["bbox"]) == (
        "1.1.0",
        ["Point"],
        [-77, -12, 10.1, 59.9],
    )
    frame = gpd.read_parquet("out.parquet")
    assert (frame.crs.to_epsg(), list(frame.geometry)) == (
        4326,
        [shapely.Point(10.1, 59.9), shapely.Point(-77, -12), None],
    )
    assert len(gpd.read_parquet("out.parquet", bbox=(10.1, 59.9, 10.1, 59.9))) == 1
    assert duckdb.sql("select geometry::text from 'out.parquet' limit 1").fetchall() == [("POINT (10.1 59.9)",)]


def test_wkt_gives_the_same_geometry_as_shapely_and_a_covering_that_holds_it():
    frame = tables.shapes(500, seed=2)
    frame = frame.set_geometry(frame.scale(0.1, 0.1, origin=(0, 0)))
    frame.to_wkt(rounding_precision=-1).to_csv("in.csv", index=False)
    table, _ = converted("in.csv", "--wkt geometry -s EPSG:3857 --type geometry=text")
    expected = shapely.from_wkt(frame.to_wkt(rounding_precision=-1).geometry.to_numpy(na_value=None))
    assert table["geometry"].to_pylist() == list(shapely.to_wkb(expected, flavor="iso"))
    boxes, bounds = np.array(table["bbox"].flatten(), "f8").T, shapely.bounds(expected)
    assert np.array_equal(np.isnan(boxes), np.isnan(bounds))
    assert not (boxes[:, :2] > bounds[:, :2]).any() and not (boxes[:, 2:] < bounds[:, 2:]).any()
    assert gpd.read_parquet("out.parquet").crs.to_epsg() == 3857


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("x,y\n1,2\nabc,3\n", "--xy x,y"),
        ("w\nPOINT(1 2)\nPOINT(1)\n", "--wkt w"),
        ("w\nPOINT(1 2)\nPOINT(1 2) x\n", "--wkt w"),
    ],
)
def test_bad_geometry_is_an_error_with_its_line_or_a_reject(text, flags):
    fails(f"convert {write('in.csv', text)} out.parquet {flags}", "line 3")
    summary = ok(f"convert in.csv out.parquet {flags} --rejects bad.csv")
    assert (summary["rows_written"], summary["rows_rejected"]) == (1, 1)


def test_m_values_need_geoparquet_2():
    write("in.csv", "w\nPOINT M (1 2 3)\n")
    converted("in.csv", "--wkt w")
    assert (geo("out.parquet")["version"], geo("out.parquet")["columns"]["geometry"]["geometry_types"]) == (
        "2.0.0",
        ["Point M"],
    )
    assert pq.read_metadata("out.parquet").schema.column(0).logical_type.type == "GEOMETRY"
    fails("convert in.csv x.parquet --wkt w --geoparquet-version 1.1", "M values")


def test_another_column_named_bbox_is_kept():
    table, _ = converted(write("in.csv", "x,y,bbox\n1,2,mine\n"), "--xy x,y")
    assert (table["bbox"].to_pylist(), table.column_names[-1]) == (["mine"], "geometry_bbox")
    ok("convert out.parquet again.parquet")
    assert pq.read_table("again.parquet").equals(table)


@pytest.mark.parametrize("covering", [True, False])
def test_a_box_selects_exactly_what_shapely_does(covering):
    frame, random = tables.shapes(3000, seed=3), np.random.default_rng(3)
    frame.to_parquet("in.parquet", write_covering_bbox=covering, row_group_size=100)
    for _ in range(25):
        x, y = random.integers(-160, 150), random.integers(-20, 15)
        box = (x, y, x + random.integers(1, 12), y + random.integers(1, 6))
        table, summary = converted("in.parquet", f"--bbox {','.join(map(str, box))} --allow-empty --columns id")
        assert table["id"].to_pylist() == list(frame.id[frame.intersects(shapely.box(*box))])
        assert summary["row_groups_read"] <= 5 if covering else "prepare" in notes(summary)["no_covering"]["message"]


def test_a_box_across_180_returns_both_sides_in_either_convention():
    write("in.csv", "x,y\n179,0\n-179,0\n0,0\n185,0\n")
    ok("convert in.csv in.parquet --xy x,y --row-group-size 1")
    assert column("in.parquet", "x", "--bbox 170,-1,-170,1") == [179, -179, 185]


@pytest.mark.parametrize("source", ["in.parquet", "in.csv --xy x,y"])
def test_a_box_that_misses_everything_names_the_likely_cause(source):
    ok(f"convert {write('in.csv', 'x,y' + chr(10) + '10,60')} in.parquet --xy x,y")
    fails(f"extract {source} out.parquet --bbox 59,9,61,11", "swapped", "10,60,10,60", "EPSG:4326")
    assert ok(f"extract {source} out.parquet --bbox 59,9,61,11 --allow-empty")["rows_written"] == 0
    assert "bbox" not in geo("out.parquet")["columns"]["geometry"]
    assert gpd.read_parquet("out.parquet").empty


def test_metres_without_a_crs_warn_on_a_copy_and_stop_a_selection():
    summary = ok(f"convert {write('in.csv', 'x,y' + chr(10) + '500000,4100000')} in.parquet --xy x,y")
    assert notes(summary)["not_lon_lat"]["warning"]
    fails("extract in.parquet out.parquet --bbox 0,0,1,1", "--src-crs")
    fails("extract in.parquet out.parquet --bbox 0,0,1,1 -s 32610", "looks like degrees")


def test_an_unknown_crs_stays_unknown_and_stops_a_selection():
    tables.shapes(20, seed=4, crs=None).to_parquet("in.parquet")
    ok("convert in.parquet copy.parquet")
    assert geo("copy.parquet")["columns"]["geometry"]["crs"] is None
    fails("extract in.parquet out.parquet --bbox 0,0,1,1", "unknown", "--src-crs")


def test_columns_no_geometry_and_limit():
    tables.shapes(1000, seed=5).to_parquet("in.parquet", row_group_size=100, write_covering_bbox=True)
    table, summary = converted("in.parquet", "--columns name,id --limit 150")
    assert (table.column_names, table["id"].to_pylist()) == (["name", "id", "geometry", "bbox"], list(range(150)))
    assert summary["row_groups_read"] == 2
    table, _ = converted("in.parquet", "--no-geometry --bbox 0,-9,9,9")
    assert table.column_names == ["id", "name"]
    assert b"geo" not in pq.read_metadata("out.parquet").metadata
    fails("extract in.parquet x.parquet --columns nmae", 'Did you mean "name"')


def test_a_box_in_another_order_is_refused_or_named():
    source = write("in.csv", "lon,lat\n-122,37.5\n0,37.5\n")
    fails(f"convert {source} out.parquet --bbox -122.5,-121.7,37.2,38", "latitude beyond 90", code=2)
    assert "359.2° wide" in notes(converted(source, "--bbox -121.7,37.2,-122.5,38")[1])["wide_box"]["message"]
    assert ok(f"extract {source} --bbox -123,37,-121,38 --explain")["files_total"] == 1
