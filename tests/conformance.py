"""Files that other projects wrote. `scripts/conformance DIR` runs these."""

import csv
import json
import os
from pathlib import Path

import geopandas as gpd
import pyarrow.parquet as pq
import pyproj
import pytest
import shapely
from stac_geoparquet.arrow import stac_table_to_items

from tests.command import converted, fails, geo, ok, run
from tests.documents import assert_equal, back
from tests.maps import MOST_LATITUDE, in_units, tiled
from tests.test_stac import read_by_rustac

CORPUS = Path(os.environ["MARQUET_CORPUS"])
BAD = CORPUS / "geoparquet-testing/bad_data"
# These have the same form as legal files.
UNDETECTABLE = ("crs-mismatch-", "edges-spherical-", "epoch-", "version-1-0-", "missing-geo-metadata")
GOOD = sorted(path for path in CORPUS.rglob("*.parquet") if path.parent != BAD)
assert len(GOOD) > 60


def declared(path):
    """The CRS, edges and epoch of each geometry column, by the spec's rules."""
    metadata = pq.read_metadata(path)
    keys = metadata.metadata or {}
    columns = json.loads(keys.get(b"geo", "{}")).get("columns", {})
    for leaf in metadata.schema:
        if leaf.logical_type.type in ("GEOMETRY", "GEOGRAPHY"):
            native, column = json.loads(leaf.logical_type.to_json()), columns.setdefault(leaf.name, {})
            if crs := native.get("crs"):
                column["crs"] = (
                    keys[crs[9:].encode()].decode() if crs.startswith("projjson:") else crs.replace("srid:", "EPSG:")
                )
            if leaf.logical_type.type == "GEOGRAPHY":
                column["edges"] = native.get("algorithm", "spherical")
    return {
        name: (
            (crs := column.get("crs", "OGC:CRS84")) and pyproj.CRS(crs),
            column.get("edges", "planar"),
            column.get("epoch"),
        )
        for name, column in columns.items()
    }


def geometries(path, name):
    values = pq.read_table(path, arrow_extensions_enabled=False)[name]
    return (
        values.to_pylist() if "binary" in str(values.type) else list(gpd.read_parquet(path)[name].to_wkb(flavor="iso"))
    )


@pytest.mark.parametrize("path", GOOD, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_good_file_copies_with_equal_geometry_crs_edges_and_epoch(path):
    ours, _ = converted(path)
    expected = declared(path)
    assert declared("out.parquet") == expected
    for name in expected:
        assert geometries("out.parquet", name) == geometries(path, name)
    theirs = pq.read_table(path)
    for name in set(theirs.column_names) - set(expected) - {"bbox"}:
        assert repr(ours[name].to_pylist()) == repr(theirs[name].to_pylist())
    findings = json.loads(run("check out.parquet --deep --json").stdout)["findings"]
    assert {finding["code"] for finding in findings} <= {
        "crs_unusual",
        "crs_unknown",
        "outside_crs_area",
        "not_lon_lat",
    }
    assert ok(f"inspect {path} --head 2")["rows"] == ours.num_rows


@pytest.mark.parametrize(
    "name", [name for name in json.loads((BAD / "manifest.json").read_text()) if not name.startswith(UNDETECTABLE)]
)
def test_a_bad_file_fails_a_deep_check_for_its_reason(name):
    result = run(f"check {BAD / name} --deep --json")
    reason = json.loads((BAD / "manifest.json").read_text())[name]["expected_failure"]
    assert result.returncode == 1
    assert reason in [
        finding["code"] for finding in json.loads(result.stdout)["findings"] if finding["level"] == "fail"
    ]


@pytest.mark.parametrize("path", sorted(CORPUS.glob("geoparquet-1.1/*-encoding_*.parquet")), ids=lambda path: path.stem)
def test_both_encodings_equal_their_wkt(path):
    with open(path.with_name(path.name.split("-encoding")[0] + "-wkt.csv")) as file:
        expected = shapely.from_wkt([row["geometry"] or None for row in csv.DictReader(file)])
    assert converted(path)[0]["geometry"].to_pylist() == list(shapely.to_wkb(expected, flavor="iso"))


@pytest.mark.parametrize("table", ["cities", "countries"])
def test_all_forms_of_natural_earth_agree_also_at_180_and_the_pole(table):
    forms = [path for path in CORPUS.glob(f"natural-earth/*_{table}*") if path.suffix != ".fgb"]
    frame = gpd.read_parquet(CORPUS / f"natural-earth/natural-earth_{table}_geo.parquet")
    assert len(forms) == 4
    for boxes in [[(170, -30, 180, 70), (-180, -30, -170, 70)], [(-10, -90, 10, -70)], [(-180, -90, 180, 90)]]:
        area = shapely.union_all([shapely.box(*box) for box in boxes])
        expected = frame[frame.intersects(area)]
        for path in forms:
            converted(path, f"--bbox {boxes[0][0]},{boxes[0][1]},{boxes[-1][2]},{boxes[-1][3]} --allow-empty")
            ours = gpd.read_parquet("out.parquet")
            assert list(ours.name) == list(expected.name)
            assert all(ours.geometry.geom_equals(expected.geometry, align=False))


def test_curved_edges_are_never_selected_as_if_they_were_planar():
    fails(f"extract {CORPUS}/parquet-testing/geography-lines.parquet out.parquet --bbox 0,0,9,9", "non-planar")
    ok(f"extract {CORPUS}/parquet-testing/geography-points.parquet out.parquet --bbox 170,-30,-170,30")
    frame = shapely.from_wkb(geometries(CORPUS / "parquet-testing/geography-points.parquet", "geometry"))
    expected = [point for point in frame if abs(point.x) >= 170 and abs(point.y) <= 30]
    assert list(shapely.from_wkb(geometries("out.parquet", "geometry"))) == expected
    assert geo("out.parquet")["columns"]["geometry"]["edges"] == "spherical"


STAC = sorted((CORPUS / "stac").glob("*-pc.json"))
assert len(STAC) == 5


@pytest.mark.parametrize("path", STAC, ids=lambda path: path.stem)
def test_a_stac_collection_comes_back_and_other_libraries_read_it(path):
    items = json.loads(path.read_text())
    ok(f"convert {path} out.parquet")
    assert_equal(back("out.parquet"), items)
    assert run("check out.parquet --deep").returncode == 0
    for theirs in [list(stac_table_to_items(pq.read_table("out.parquet"))), read_by_rustac("out.parquet")]:
        for ours, item in zip(theirs, items, strict=True):
            assert_equal(*([record[key] for key in ["id", "bbox", "collection"]] for record in (ours, item)))
            # Among multipolygons, rustac makes one of a polygon too.
            shapes = (shapely.geometry.shape(record["geometry"]) for record in (ours, item))
            assert_equal(*([part.wkb_hex for part in shapely.get_parts(shape)] for shape in shapes))
            assert {key: asset["href"] for key, asset in ours["assets"].items()} == {
                key: asset["href"] for key, asset in item["assets"].items()
            }


def test_stac_collections_come_back_from_every_kind_of_merge():
    items = [item for path in STAC for item in json.loads(path.read_text())]
    inputs = " ".join(map(str, STAC))
    for path in STAC:
        ok(f"convert {path} {path.stem}.parquet")
    ok("convert *-pc.parquet files.parquet")
    ok(f"convert {inputs} json.parquet")
    ok(f"convert {inputs} narrow --partition-by collection")
    for merged in ["files.parquet", "json.parquet", "narrow"]:
        assert_equal(back(merged), items)
    assert len(read_by_rustac("json.parquet")) == len(items)


def test_natural_earths_countries_are_right_at_180_and_the_poles():
    source = CORPUS / "natural-earth/natural-earth_countries_geo.parquet"
    countries, shown = gpd.read_parquet(source), tiled(source, "--max-zoom 4")[0]
    for zoom in [0, 2, 4]:
        shapes = shown.shapes(zoom, "name")
        assert set(shapes) == set(countries.name)
        for name, shape in zip(countries.name, countries.make_valid(), strict=True):
            expected = in_units(shape & shapely.box(-181, -MOST_LATITUDE, 181, MOST_LATITUDE), zoom)
            # The least triangle, which stands for a speck, may have a corner this far from it.
            reach = 1.12 if zoom == 4 else 6
            outline = shapely.points(shapely.get_coordinates(shapes[name].segmentize(20)))
            with_map_edge = shapely.GeometryCollection([expected, in_units(shape.boundary, zoom)])
            assert shapely.distance(outline, with_map_edge).max() <= reach, (name, zoom)
            assert (expected.buffer(-reach) - shapes[name]).is_empty, (name, zoom)
