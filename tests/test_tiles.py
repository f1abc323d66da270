"""What tiles look like."""

import json

import numpy as np
import pyarrow.parquet as pq
import pyproj
import pytest
import shapely

from tests import tables
from tests.command import geo, notes
from tests.maps import EXTENT, in_units, layer, tiled


def scattered(seed, count, spread, centre=(10, 50)):
    return np.random.default_rng(seed).normal(centre, spread, (count, 2))


def parcels(count, side, step):
    """They cover a square, and share wavy borders."""
    frame = shapely.box(10, 50, 10 + side, 50 + side)
    seeds = shapely.multipoints(np.random.default_rng(3).uniform(frame.bounds[:2], frame.bounds[2:], (count, 2)))
    cells = shapely.get_parts(shapely.voronoi_polygons(seeds)) & frame
    borders = shapely.segmentize(shapely.union_all(shapely.boundary(cells), grid_size=1e-9), step)
    shapes = shapely.get_parts(shapely.polygonize([borders]))
    return shapely.transform(shapes, lambda points: points + step * np.sin(points[:, ::-1] / step / 3))


def holes_in(shapes):
    return [shapely.Polygon(hole) for part in shapely.get_parts(shapely.union_all(shapes)) for hole in part.interiors]


def test_the_top_zoom_has_every_feature_within_a_unit_of_its_place():
    frame = tables.shapes(300, seed=1)
    frame.to_parquet("in.parquet")
    archive, summary = tiled("in.parquet", "--max-zoom 5")
    drawable = frame[~(frame.geometry.isna() | frame.is_empty)]
    shown = archive.shapes(5, "id")
    assert set(shown) == set(drawable.id) and summary["tiles"]["features"] == len(drawable)
    for row, shape in zip(drawable.id, drawable.geometry, strict=True):
        expected = in_units(shape, 5)
        assert expected.buffer(1).covers(shown[row]) and shown[row].buffer(1).covers(expected), row
    assert notes(summary)["empty_geometry"]["count"] == frame.is_empty.sum()
    assert notes(summary)["null_geometry"]["count"] == frame.geometry.isna().sum()
    assert all(len({feature.properties["id"] for feature in archive.zooms[z]}) == len(drawable) for z in range(6))


@pytest.mark.parametrize("size", [0.002, 0.02, 0.3, 20])
def test_tangled_polygons_come_out_valid_at_every_zoom(size):
    random = np.random.default_rng(5)

    def ring(centre):
        return centre + random.uniform(0, size, (random.integers(3, 60), 2))

    centres = random.uniform(-40, 40, (60, 2))
    shapes = [shapely.Polygon(ring(centre), [ring(centre) for _ in range(random.integers(3))]) for centre in centres]
    shapes += [shapely.MultiPolygon([shape, shapely.Polygon(ring(shape.bounds[:2]))]) for shape in shapes[:20]]
    archive, _ = tiled(layer(shapes), "--max-zoom 3")
    assert all({feature.properties["n"] for feature in archive.zooms[zoom]} == set(range(80)) for zoom in range(4))


def test_narrow_necks_slivers_and_bow_ties_keep_their_shape():
    neck = "POLYGON((0 0, 1 0, 1 .5, 2 .5, 2 0, 3 0, 3 1, 2 1, 2 .500001, 1 .500001, 1 1, 0 1, 0 0))"
    bow_tie = "POLYGON((10 10, 12 12, 12 10, 10 12, 10 10))"
    sliver, flat = "POLYGON((20 20, 60 21, 20 20.000001, 20 20))", "POLYGON((5 5, 5 5, 5 5, 5 5))"
    archive, _ = tiled(layer([neck, bow_tie, sliver, flat, "LINESTRING(7 7, 7 7)"]), "--max-zoom 4")
    shown = archive.shapes(4)
    for row, wkt in enumerate([neck, bow_tie]):
        assert shown[row].area == pytest.approx(shapely.make_valid(in_units(shapely.from_wkt(wkt), 4)).area, rel=0.02)
    assert shapely.hausdorff_distance(shown[2], in_units(shapely.from_wkt(sliver), 4)) < 2
    assert shown[3].distance(in_units(shapely.Point(5, 5), 4)) < 1
    assert shown[4].distance(in_units(shapely.Point(7, 7), 4)) < 1


def test_neighbouring_parcels_show_no_gaps_at_any_zoom():
    shapes = parcels(300, side=0.2, step=0.0004)
    archive, _ = tiled(layer(shapes), "--max-zoom 11")
    for tile in archive.sizes:
        assert not holes_in([feature.shape for feature in archive.zooms[tile[0]] if feature.tile == tile]), tile
    assert not holes_in([feature.seen().buffer(0.25) for feature in archive.top])
    vertices = {zoom: sum(shapely.get_num_coordinates(one.shape) for one in archive.zooms[zoom]) for zoom in (7, 11)}
    assert vertices[7] < vertices[11] / 3


def test_parcels_still_cover_their_ground_when_a_tile_must_be_thinned():
    shapes = parcels(8000, side=0.5, step=0.05)
    archive, summary = tiled(layer(shapes), "--min-zoom 3 --max-zoom 8 --max-tile-size 20KB")
    assert max(size for tile, size in archive.sizes.items() if tile[0] < 8) <= 20_000
    assert all(zoom["left_out"] > 4000 for zoom in summary["tiles"]["zooms"][:4])
    for zoom in range(3, 8):
        ground = in_units(shapely.union_all(shapes), zoom)
        assert (shapely.union_all([one.shape for one in archive.zooms[zoom]]) & ground).area > 0.97 * ground.area, zoom


def test_a_dense_patch_of_small_squares_is_visible_at_every_zoom():
    corners = np.mgrid[0:70, 0:70].reshape(2, -1).T * 60.0 + [500_000, 5_500_000]
    squares = [*shapely.box(*corners.T, *(corners + 25).T), shapely.box(700_000, 5_000_000, 700_025, 5_000_025)]
    archive, summary = tiled(layer(squares, crs=32632), "--max-zoom 14")
    to_lon_lat = pyproj.Transformer.from_crs(32632, 4326, always_xy=True).transform
    for zoom, report in enumerate(summary["tiles"]["zooms"]):
        marks = shapely.GeometryCollection([feature.shape for feature in archive.zooms[zoom]])
        assert min(shapely.area(marks.geoms)) >= (16 if zoom < 9 else 0.5)
        for place in [(502_000, 5_502_000), (700_012, 5_000_012)][: 1 if zoom < 3 else 2]:
            assert marks.distance(in_units(shapely.Point(to_lon_lat(*place)), zoom)) < 8 * 2 ** max(zoom - 10, 0) + 8
        assert abs(4901 - len({one.properties["n"] for one in archive.zooms[zoom]}) - report["left_out"]) < 50
    assert len(archive.zooms[0]) < 10 and len({feature.properties["n"] for feature in archive.top}) == 4901


def test_crowds_are_thinned_and_lonely_points_are_not():
    lonely = [(-120 + 20 * step, -30) for step in range(10)]
    archive, summary = tiled(layer(shapely.points([*lonely, *scattered(1, 6000, 0.3)])), "--max-zoom 7")
    shown = [{one.properties["n"] for one in archive.zooms[zoom] if not one.seen().is_empty} for zoom in range(8)]
    assert all(rows >= set(range(10)) for rows in shown) and len(shown[0]) < 40 and len(shown[7]) == 6010
    assert [zoom["left_out"] for zoom in summary["tiles"]["zooms"]] == [6010 - len(rows) for rows in shown]
    assert all(shown[zoom] <= shown[zoom + 1] for zoom in range(2))


def test_sparse_data_is_not_thinned_even_where_it_overlaps():
    points = np.random.default_rng(2).uniform((-170, -70), (170, 70), (3000, 2))
    archive, _ = tiled(layer(shapely.points([*points, *points[:50]])), "--max-zoom 1")
    assert len(archive.zooms[0]) == 3050


@pytest.mark.parametrize("kind", ["points", "lines", "squares"])
def test_the_sort_decides_what_survives(kind):
    places = scattered(4, 5000, 0.01)
    shapes = {
        "points": shapely.points(places),
        "lines": shapely.linestrings(np.stack([places, places + 1e-4], axis=1)),
        "squares": shapely.box(*places.T, *(places + 1e-4).T),
    }
    source = layer(shapes[kind], population=np.random.default_rng(0).permutation(5000))
    for order, first in [("population desc", 4999), ("population", 0)]:
        archive, _ = tiled(source, f"--max-zoom 4 --sort '{order}' --columns population")
        assert all(archive.zooms[zoom][0].properties == {"population": first} for zoom in range(4))
        assert len(archive.zooms[3]) < 100


def crowds():
    random = np.random.default_rng(6)
    places = random.uniform((1, 1), (80, 60), (3000, 2))
    walks = places[:, None] + random.normal(0, 0.3, (3000, 20, 2)).cumsum(axis=1)
    return {
        "points": shapely.points(places),
        "lines": shapely.linestrings(walks),
        "stacked": shapely.box(*(places / 50).T, *(places / 50 + 30).T),
        "multipoint": [shapely.multipoints(walks.reshape(-1, 2))],
        "multiline": [shapely.multilinestrings(shapely.linestrings(walks))],
    }


@pytest.mark.parametrize("kind", crowds())
def test_tiles_below_the_top_fit_and_the_top_is_whole(kind):
    shapes = crowds()[kind]
    archive, summary = tiled(layer(shapes), "--max-zoom 2 --max-tile-size 8KB")
    assert all(500 < size <= 8000 for tile, size in archive.sizes.items() if tile in [(0, 0, 0), (1, 1, 0)])
    assert {feature.properties["n"] for feature in archive.top} == set(range(len(shapes)))
    largest = max(archive.sizes, key=archive.sizes.get)
    assert summary["tiles"]["oversize"][0] == {"tile": "{}/{}/{}".format(*largest), "bytes": archive.sizes[largest]}
    assert summary["tiles"]["oversize_count"] == sum(size > 8000 for size in archive.sizes.values())
    assert "{}/{}/{}".format(*largest) in notes(summary)["oversize_tiles"]["message"]


def test_long_values_go_before_features_do():
    essays = [np.random.default_rng(row).bytes(3000).hex() for row in range(300)]
    archive, summary = tiled(layer(shapely.points(scattered(1, 300, 3)), essay=essays), "--max-zoom 1")
    assert [feature.properties for feature in archive.zooms[0]] == [{"n": row} for row in range(300)]
    assert {feature.properties["essay"] for feature in archive.top} == set(essays)
    assert notes(summary)["long_values"]["count"] == 300


ACROSS_180 = {
    "jumping": ("POLYGON((179 10, -179 10, -179 12, 179 12, 179 10))", 4326),
    "by the seam": ("POLYGON((179 10, 180 10, -180 10, -179 10, -179 12, -180 12, 180 12, 179 12, 179 10))", 4326),
    "from 0 to 360": ("POLYGON((179 10, 181 10, 181 12, 179 12, 179 10))", 4326),
    "projected": (
        "POLYGON((3228473 1111475, 3451112 1111475, 3451112 1336830, 3228473 1336830, 3228473 1111475))",
        3832,
    ),
}


@pytest.mark.parametrize("form", ACROSS_180)
def test_a_small_polygon_across_180_is_two_pieces(form):
    wkt, crs = ACROSS_180[form]
    archive, summary = tiled(layer([wkt], crs), "--max-zoom 4")
    expected = shapely.MultiPolygon([shapely.box(179, 10, 180, 12), shapely.box(-180, 10, -179, 12)])
    for zoom in range(5):
        assert shapely.hausdorff_distance(archive.shapes(zoom)[0], in_units(expected, zoom)) < 2
    assert notes(summary)["split_at_180"]["count"] == 1


def test_wide_shapes_and_the_poles_stay_where_they_are():
    wide = [shapely.box(-180, -10, 180, 10), shapely.box(-179.9, -80, 179.9, 80), shapely.box(-179, -14, 179, 71)]
    wide += [shapely.LineString([(-180, 5), (180, 5)]), shapely.box(-180, -90, 180, -70), shapely.Point(180, 90)]
    cap = shapely.Polygon([(lon, 70) for lon in range(-175, 180, 10)])
    archive, summary = tiled(layer([*wide, cap, shapely.box(0, 88, 10, 89)]), "--max-zoom 2")
    shown = archive.shapes(2)
    for row, shape in enumerate([*wide, shapely.box(-180, 70, 180, 90)]):
        assert shapely.hausdorff_distance(shown[row], in_units(shape, 2)) < 1.5, row
    assert shown[7].bounds[3] <= 1 and notes(summary)["beyond_map"]["count"] == 3


def test_a_wide_projected_shape_is_not_taken_to_cross_180():
    shown = tiled(layer([shapely.box(-1.9e7, 0, 1.9e7, 1e6)], 3857), "--max-zoom 0")[0].shapes(0)[0]
    assert shown.geom_type == "Polygon" and shown.bounds[2] - shown.bounds[0] == pytest.approx(3884, abs=1)


@pytest.mark.parametrize("are_holes", [False, True])
def test_the_small_parts_of_one_feature_add_up_too(are_holes):
    corners = np.mgrid[0:60, 0:60].reshape(2, -1).T * 0.05 + 0.01
    parts, ground = shapely.box(*corners.T, *(corners + 0.02).T), shapely.box(0, 0, 3, 3)
    shape = (
        shapely.Polygon(ground.exterior, [part.exterior for part in parts])
        if are_holes
        else shapely.multipolygons(parts)
    )
    archive, _ = tiled(layer([shape]), "--max-zoom 5")
    for zoom in range(4):
        assert archive.shapes(zoom)[0].area / in_units(ground, zoom).area == pytest.approx(shape.area / 9, abs=0.06), (
            zoom
        )


def test_spherical_edges_follow_great_circles():
    source = layer(["LINESTRING(139.7 35.7, -118.2 34)"])
    table, key = pq.read_table(source), geo(source)
    key["columns"]["geometry"]["edges"] = "spherical"
    pq.write_table(table.replace_schema_metadata({"geo": json.dumps(key)}), source, store_schema=True)
    route = tiled(source, "--max-zoom 3")[0].shapes(3)[0]
    for place in pyproj.Geod(a=6371e3, b=6371e3).npts(139.7, 35.7, -118.2, 34, 20):
        assert route.distance(in_units(shapely.Point(place), 3)) < 1
    assert route.length < 0.4 * 8 * EXTENT


def test_the_inside_of_a_large_polygon_is_stored_once():
    ring = shapely.box(-20, -20, 20, 20) - shapely.box(-9, -9, 9, 9)
    archive, _ = tiled(layer([ring]), "--max-zoom 8")
    assert shapely.hausdorff_distance(archive.shapes(8)[0].boundary, in_units(ring, 8).boundary) < 1
    assert (8, 128, 128) not in archive.sizes
    assert archive.header["tile_contents_count"] < archive.header["tile_entries_count"] < 0.7 * len(archive.sizes)
