import json
import shlex

import geopandas as gpd
import numpy as np
import pyarrow.parquet as pq
import pyproj
import pytest
import shapely

from tests.command import column, fails, geo, notes, ok, write

UTM = pyproj.CRS(32610)


def layer(name, shapes, crs):
    shapes = [shapely.from_wkt(shape) if isinstance(shape, str) else shape for shape in shapes]
    frame = gpd.GeoDataFrame({"id": range(len(shapes))}, geometry=shapes, crs=crs)
    frame.to_parquet(name)
    return frame


def moved(source, flags="-d EPSG:4326"):
    summary = ok(f"convert {source} out.parquet --overwrite {flags}")
    return gpd.read_parquet("out.parquet"), notes(summary)


def gap(actual, expected):
    return np.abs(actual.get_coordinates(include_z=True).fillna(0) - expected.get_coordinates(include_z=True).fillna(0))


def scattered(count, box, seed=0):
    return shapely.points(np.random.default_rng(seed).uniform(box[:2], box[2:], (count, 2)))


@pytest.mark.parametrize(
    "spelling",
    ["EPSG:32610", "32610", UTM.to_wkt(), UTM.to_wkt("WKT1_GDAL"), UTM.to_json(), "+proj=utm +zone=10 +datum=WGS84"],
    ids=["code", "number", "wkt2", "wkt1", "projjson", "proj"],
)
def test_every_spelling_of_a_crs(spelling):
    frame = layer("in.parquet", ["POINT Z (-122 37 9)", "LINESTRING (-123 40, -121 41)", "POINT EMPTY", None], 4326)
    actual, _ = moved("in.parquet", f"-d {shlex.quote(spelling)}")
    assert gap(actual, frame.to_crs(UTM)).max().max() < 1e-3
    assert gap(actual.to_crs(4326), frame).max().max() < 1e-8
    write("in.csv", "x,y\n500000,0\n")
    back, _ = moved("in.csv", f"--xy x,y -s {shlex.quote(spelling)} -d EPSG:4326")
    assert back.geometry[0].equals_exact(shapely.Point(-123, 0), 1e-9)


def test_projjson_without_an_id_is_used_as_defined():
    crs = pyproj.CRS("+proj=aea +lat_1=31 +lat_2=44 +lat_0=20 +lon_0=-101 +datum=WGS84")
    frame = layer("in.parquet", scattered(50, (-1e5, 1e6, 1e5, 2e6)), crs)
    assert gap(moved("in.parquet")[0], frame.to_crs(4326)).max().max() < 1e-8


def test_the_datum_operation_follows_the_extent_and_is_named():
    names = set()
    for place in ["-4,40", "10,60"]:
        frame = layer("in.parquet", [f"POINT ({place.replace(',', ' ')})"], 4230)
        actual, said = moved("in.parquet")
        assert "ED50 to WGS 84" in said["datum_shift"]["message"] and "accurate to" in said["datum_shift"]["message"]
        assert gap(actual, frame.to_crs(4326)).max().max() < 1e-4
        names.add(said["datum_shift"]["message"])
        from_text, _ = moved(write("in.csv", f"x,y\n{place}\n"), "--xy x,y -s EPSG:4230 -d EPSG:4326")
        assert from_text.geometry[0] == actual.geometry[0]
    assert len(names) == 2


def test_what_cannot_be_done_is_refused():
    layer("unknown.parquet", ["POINT (1 2)"], None)
    fails("prepare unknown.parquet out.parquet", "unknown", "--src-crs")
    layer("no-datum.parquet", ["POINT (1 2)"], "+proj=longlat +ellps=bessel")
    fails("prepare no-datum.parquet out.parquet", "datum")
    layer("in.parquet", ["POINT (1 2)"], 4326)
    fails("convert in.parquet out.parquet -d EPSG:4978", "4978")


@pytest.mark.parametrize(("target", "bad"), [(3857, "POINT (0 90)"), (32610, "POINT (-33 0)")])
def test_a_point_outside_the_domain_names_its_row(target, bad):
    layer("in.parquet", ["POINT (-122 37)", bad, "POINT (-121 38)"], 4326)
    fails(f"convert in.parquet out.parquet -d EPSG:{target}", "in.parquet", "row 2")
    assert column("in.parquet", "id", f"-d EPSG:{target} --rejects bad.csv") == [0, 2]


def test_declared_orientation_holds_afterwards():
    layer("in.parquet", [shapely.Point(0, 0).buffer(1e6).reverse(), shapely.box(-1e5, -2e6, 1e5, -1e6)], 3031)
    table, described = pq.read_table("in.parquet"), geo("in.parquet")
    described["columns"]["geometry"]["orientation"] = "counterclockwise"
    pq.write_table(table.replace_schema_metadata({"geo": json.dumps(described)}), "in.parquet")
    actual, _ = moved("in.parquet")
    assert geo("out.parquet")["columns"]["geometry"]["orientation"] == "counterclockwise"
    assert actual.explode().exterior.is_ccw.tolist() == [True] * 3


def test_files_in_different_crss_are_each_reprojected():
    frame = layer("a.parquet", scattered(500, (-123, 37, -120, 39)), 4326)
    frame.to_crs(32610).to_parquet("b.parquet")
    frame.to_crs(3857).to_parquet("c.parquet")
    sources, inside = "a.parquet b.parquet c.parquet", frame.cx[-122:-121, 37:38].id.tolist()
    coordinates = moved(sources)[0].get_coordinates().to_numpy().reshape(3, -1, 2)
    assert np.abs(coordinates - coordinates[0]).max() < 1e-8
    assert column(sources, "id", "-d EPSG:4326 --bbox -122,37,-121,38 --bbox-crs EPSG:4326") == inside * 3
    fails(f"convert {sources} other.parquet -d EPSG:4326 --bbox -122,37,-121,38", "--bbox-crs", code=2)


def test_a_box_or_a_shape_in_another_crs_selects_exactly():
    frame = layer("in.parquet", scattered(20_000, (2e5, 3.8e6, 8e5, 4.6e6)), 32610)
    assert column("in.parquet", "id", "--bbox -125,36,-121,39 --bbox-crs 4326") == (
        frame.to_crs(4326).cx[-125:-121, 36:39].id.tolist()
    )
    shape = layer("shape.parquet", [shapely.Point(-123, 38).buffer(1)], 4326).to_crs(32610).geometry[0]
    assert column("in.parquet", "id", "--intersects shape.parquet") == frame.id[frame.intersects(shape)].tolist()


def test_shapes_are_split_at_180_and_closed_round_a_pole():
    holed = shapely.box(3.2e6, -2e6, 3.5e6, -1.8e6).difference(shapely.box(3.3e6, -1.95e6, 3.4e6, -1.9e6))
    frame = layer("pacific.parquet", [holed, holed.exterior, shapely.box(3e6, -2e6, 3.1e6, -1.9e6)], 3832)
    actual, said = moved("pacific.parquet")
    assert actual.geom_type.tolist() == ["MultiPolygon", "MultiLineString", "Polygon"] and actual.is_valid.all()
    assert said["split_at_180"]["count"] == 2
    assert actual.to_crs(3832).area.to_numpy() == pytest.approx(frame.area.to_numpy())
    layer("cap.parquet", [shapely.Point(0, 0).buffer(1e6)], 3031)
    cap = moved("cap.parquet")[0].geometry[0]
    assert cap.is_valid and cap.area == pytest.approx(360 * (cap.bounds[3] + 90))


def test_longitudes_to_360_are_brought_within_180():
    layer("in.parquet", ["POINT (350 5)", shapely.box(170, 0, 190, 1), "POINT (10 5)"], 4326)
    actual, _ = moved("in.parquet")
    halves = shapely.box(170, 0, 180, 1).union(shapely.box(-180, 0, -170, 1))
    assert shapely.equals(actual.geometry, [shapely.Point(-10, 5), halves, shapely.Point(10, 5)]).all()


EDGE = 20037508.342789244


@pytest.mark.parametrize(
    ("shape", "crs", "bounds"),
    [
        (shapely.box(-EDGE, 0, 0, EDGE), 3857, (-180, 0, 0, 85.0511)),
        (shapely.box(-EDGE, -EDGE, EDGE, EDGE), 3857, (-180, -85.0511, 180, 85.0511)),
        (shapely.box(0, 0, 2e6, 2e6), 3413, (45, 64.3110, 135, 90)),
        (shapely.Polygon([(0, 0), (2e6, 0), (2e6, 2e6), (0, 2e6)]), 3413, (45, 64.3110, 135, 90)),
        (shapely.LineString([(2e6, 0), (0, 0)]), 3413, (45, 71.6886, 45, 90)),
    ],
)
def test_vertices_on_the_edge_of_the_world_or_on_a_pole_keep_their_side(shape, crs, bounds):
    gpd.GeoDataFrame(geometry=[shape], crs=crs).to_parquet("in.parquet")
    ok("prepare in.parquet out.parquet")
    moved = gpd.read_parquet("out.parquet").geometry[0]
    assert moved.is_valid and moved.bounds == pytest.approx(bounds, abs=0.01)
