"""Shapefile, GeoPackage and FlatGeobuf, as GDAL writes and reads them."""

import csv
import re
import shutil
import sqlite3
import struct
import zipfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import geopandas
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import pytest
import shapely

from bench.makers import shapes as made
from bench.peers import gdal
from tests.command import column, converted, fails, geo, notes, ok, write

FIELDS = {
    "i": ("Integer", [-7, 123456789]),
    "big": ("Integer64", [2**53 + 1, -(2**55)]),
    "small": ("Integer(Int16)", [-3, 32767]),
    "flag": ("Integer(Boolean)", [1, 0]),
    "real": ("Real", [0.1, -123456.789]),
    "single": ("Real(Float32)", [0.5, -2.25]),
    "text": ("String", ["Peña 辞 😀", 'a "b", c']),
    "day": ("Date", ["2024-02-29", "1970-01-01"]),
    "local": ("DateTime", ["2024-02-29T10:00:05.250", "1999-12-31T23:59:59"]),
    "zoned": ("DateTime", ["2024-02-29T10:00:05Z", "2024-02-29T10:00:05+02:00"]),
    "json": ("String(JSON)", ['["a","b"]', "[]"]),
}
RING, HOLE, ISLAND = "(0 0, 9 0, 9 9, 0 9, 0 0)", "(1 1, 1 8, 8 8, 8 1, 1 1)", "(2 2, 7 2, 7 7, 2 7, 2 2)"
SHAPES = {
    "POINT": ["POINT (1.5 -2)", "POINT (3 4)"],
    "MULTIPOINT": ["MULTIPOINT ((1 2), (3 4))", "MULTIPOINT ((5 6))"],
    "LINESTRING": ["LINESTRING (0 0, 1 1, 2 0)", "LINESTRING (3 3, 4 4)"],
    "MULTILINESTRING": ["MULTILINESTRING ((0 0, 1 1), (2 2, 3 3, 4 2))", "MULTILINESTRING ((5 5, 6 6))"],
    "POLYGON": [f"POLYGON ({RING}, {HOLE})", f"POLYGON ({RING})"],
    "MULTIPOLYGON": [f"MULTIPOLYGON (({RING}, {HOLE}), ({ISLAND}, (3 3, 3 4, 4 4, 3 3)))", f"MULTIPOLYGON (({RING}))"],
    "GEOMETRY": [f"GEOMETRYCOLLECTION (POINT (1 2), MULTIPOLYGON (({RING})))", "LINESTRING (0 0, 1 1)"],
}
FORMATS = ["shp", "gpkg", "fgb"]


def ogr2ogr(line):
    gdal.run("ogr2ogr", "--config", "CPL_LOG", "/dev/null", *line.split())


def exported(name, shapes, dimensions="", flags="-a_srs EPSG:25832"):
    """Two rows of values and one of nulls."""
    shapes = [more_dimensions(wkt, dimensions) for wkt in shapes]
    with open("source.csv", "w", newline="") as file:
        rows = zip(shapes, *[values for _, values in FIELDS.values()], strict=True)
        csv.writer(file).writerows([["WKT", *FIELDS], *rows, [""] * len(FIELDS) + [None]])
    write("source.csvt", ",".join(["WKT", *[f'"{kind}"' for kind, _ in FIELDS.values()]]))
    options = {"shp": "-lco ENCODING=UTF-8", "fgb": "-lco SPATIAL_INDEX=NO"}.get(name.split(".")[1], "")
    ogr2ogr(f"{name} source.csv -oo KEEP_GEOM_COLUMNS=NO -oo EMPTY_STRING_AS_NULL=YES {options} {flags}")
    return name


def more_dimensions(wkt, dimensions):
    def more(pair):
        return pair[0] + "".join(f" {float(pair[1]) + 10 * step}" for step in range(1, len(dimensions) + 1))

    return re.sub(r"([A-Z]) \(", rf"\1 {dimensions} (", re.sub(r"(-?[\d.]+) -?[\d.]+", more, wkt))


def assert_as_gdal_reads(source):
    options = "-lco GEOMETRY_ENCODING=WKB -lco COMPRESSION=NONE --config OGR_ARROW_ALLOW_ALL_DIMS YES"
    ogr2ogr(f"-f Arrow gdal.arrow {source} -unsetFieldWidth {options}")
    theirs, ours = pa.ipc.open_file("gdal.arrow").read_all(), converted(source)[0]
    ours = ours.drop_columns([name for name in ours.column_names if name == "bbox"])
    assert set(ours.column_names) == set(theirs.column_names)
    for name in ours.column_names:
        assert ours[name].to_pylist() == theirs[name].to_pylist(), name
    return ours


@pytest.mark.parametrize("dimensions", ["", "Z", "M", "ZM"])
@pytest.mark.parametrize(
    ("extension", "kind"), [(one, kind) for one in FORMATS for kind in SHAPES if (one, kind) != ("shp", "GEOMETRY")]
)
def test_every_geometry_and_field_type_is_what_gdal_reads(extension, kind, dimensions):
    source = exported(f"in.{extension}", SHAPES[kind], dimensions, f"-a_srs EPSG:25832 -nlt {kind}{dimensions}")
    table = assert_as_gdal_reads(source)
    key = geo("out.parquet")
    primary = key["columns"][key["primary_column"]]
    assert table.num_rows == 3 and primary["crs"]["id"]["code"] == 25832
    assert all(name.partition(" ")[2] == dimensions for name in primary["geometry_types"])


def test_types_are_kept():
    types = {name: converted(exported(f"in.{name}", SHAPES["POINT"]))[0].schema for name in FORMATS}
    for name, expected in [("i", "int32"), ("big", "int64"), ("flag", "bool"), ("real", "double"), ("text", "string")]:
        assert {str(schema.field(name).type) for schema in types.values()} == {expected}, name
    for schema in [types["gpkg"], types["fgb"]]:
        kept = [str(schema.field(name).type) for name in ["small", "single", "local", "zoned"]]
        assert kept == ["int16", "float", "timestamp[us]", "timestamp[us, tz=UTC]"]
    assert types["gpkg"].field("day").type == types["shp"].field("day").type == pa.date32()


@pytest.mark.parametrize("extension", ["gpkg", "fgb"])
def test_binary_and_empty_geometries(extension):
    shapes = shapely.from_wkt(["POINT EMPTY", "POLYGON EMPTY", "POINT (1 2)"])
    geopandas.GeoDataFrame({"blob": [b"\0\xff", None, b""]}, geometry=shapes, crs=4326).to_parquet("source.parquet")
    ogr2ogr(f"in.{extension} source.parquet -lco SPATIAL_INDEX=NO")
    assert assert_as_gdal_reads(f"in.{extension}")["blob"][0].as_py() == b"\0\xff"


def test_a_multipatch_is_a_multipolygon():
    tin = "TIN Z (((0 0 0, 1 0 0, 0 1 1, 0 0 0)), ((1 0 0, 0 1 1, 1 1 2, 1 0 0)))"
    ogr2ogr(f"in.shp {write('source.csv', f'n,WKT{chr(10)}1,{chr(34)}{tin}{chr(34)}')} -lco SHPT=MULTIPATCH")
    shape = shapely.from_wkb(column("in.shp", "geometry")[0])
    assert (shape.geom_type, shape.has_z, shapely.union_all(shape.geoms).area) == ("MultiPolygon", True, 1)


ESRI_CODES = [4326, 4269, 4258, 3857, 2263, 2154, 27700, 28992, 2056, 21781, 3035, 25832, 31467, 5070, 3413, 3031, 6933]


def test_an_esri_prj_resolves_to_its_epsg_code():
    exported("in.shp", SHAPES["POINT"])
    for code in [*ESRI_CODES, 5514, 3006, 2193, 31370, 27572, 32610, 3879]:
        write("in.prj", pyproj.CRS(code).to_wkt("WKT1_ESRI"))
        assert ok("inspect in.shp")["geometry"][0]["crs"] == f"EPSG:{code}"


@pytest.mark.parametrize(
    "crs",
    [
        "ESRI:102004",
        "ESRI:102003",
        "ESRI:54009",
        "+proj=tmerc +lon_0=9.5 +ellps=bessel +units=ft",
        # EPSG:5070, but for its second parallel.
        "+proj=aea +lat_0=23 +lon_0=-96 +lat_1=29.5 +lat_2=29.5 +datum=NAD83",
    ],
)
def test_a_prj_without_a_code_keeps_its_definition(crs):
    exported("in.shp", SHAPES["POINT"])
    write("in.prj", pyproj.CRS(crs).to_wkt("WKT1_ESRI"))
    converted("in.shp")
    ours, theirs = geopandas.read_parquet("out.parquet").crs, pyproj.CRS(crs)
    places = [
        pyproj.Transformer.from_crs(one, one.geodetic_crs, always_xy=True).transform(1e5, 2e6) for one in (ours, theirs)
    ]
    assert places[0] == pytest.approx(places[1], abs=1e-9) and "id" not in ours.to_json_dict()


def test_a_shapefiles_parts_may_be_missing():
    whole = converted(exported("in.shp", SHAPES["POLYGON"]))[0]
    Path("in.shx").unlink()
    Path("in.prj").unlink()
    Path("in.dbf").rename("in.DBF")
    table, summary = converted("in.shp")
    assert table.to_pylist() == whole.to_pylist() and notes(summary)["unknown_crs"]["warning"]
    assert geo("out.parquet")["columns"]["geometry"]["crs"] is None
    fails("prepare in.shp x.parquet", "unknown", "--src-crs")
    fails("convert in.DBF x.parquet", "Give the .shp", code=2)
    Path("in.DBF").unlink()
    fails("convert in.shp x.parquet", ".dbf", "missing")


def test_a_shapefiles_encoding_is_declared_or_given_and_never_guessed():
    write("source.csv", "name,WKT\nЮля,POINT (1 2)\n")
    ogr2ogr("in.shp source.csv -lco ENCODING=CP1251")
    for label in ["CP1251", "1251", "ANSI 1251\r\n"]:
        write("in.cpg", label)
        assert column("in.shp", "name") == ["Юля"]
    Path("in.cpg").unlink()
    fails("convert in.shp x.parquet", "row 1", '"name"', "--encoding")
    assert column("in.shp", "name", "--encoding windows-1251") == ["Юля"]
    ogr2ogr(f"latin.shp {write('source.csv', 'name,WKT' + chr(10) + 'Peña,POINT (1 2)')}")
    assert column("latin.shp", "name") == ["Peña"]


def test_an_edited_shapefile_is_read_by_its_index_without_its_deleted_records():
    exported("in.shp", SHAPES["POINT"])
    shapes, index, table = (bytearray(Path(f"in.{part}").read_bytes()) for part in ["shp", "shx", "dbf"])
    index[100:104] = struct.pack(">I", len(shapes) // 2)
    shapes += struct.pack(">II", 1, 10) + struct.pack("<Idd", 1, 2.0, 0.0)
    header, row = struct.unpack("<HH", table[8:12])
    table[header + row] = ord("*")
    for part, content in zip(["shp", "shx", "dbf"], [shapes, index, table], strict=True):
        write(f"in.{part}", bytes(content))
    table, summary = converted("in.shp")
    assert table["geometry"].to_pylist() == [shapely.Point(2, 0).wkb, None]
    assert notes(summary)["deleted_records"]["count"] == 1


def zipped(name, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(name, "w", method) as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return name


def parts_of(stem, prefix=""):
    return {f"{prefix}{path.name}": path.read_bytes() for path in Path().glob(f"{stem}.*")}


def test_a_zip_is_read_in_place_whatever_its_names():
    expected = converted(exported("roads.shp", SHAPES["LINESTRING"]))[0]
    extras = {"__MACOSX/._roads.shp": "junk", "notes.csv": "a\n1", "README": ""}
    before = {*Path("..").rglob("*"), Path("../work/in.zip")}
    assert converted(zipped("in.zip", parts_of("roads", "../../up/") | extras))[0].equals(expected)
    assert set(Path("..").rglob("*")) == before
    assert converted("-", stdin=Path("in.zip").read_bytes())[0].equals(expected)
    exported("wells.shp", SHAPES["POINT"])
    zipped("two.zip", parts_of("roads") | parts_of("wells"), zipfile.ZIP_STORED)
    fails("convert two.zip x.parquet", '"roads", "wells"', "--layer")
    assert converted("two.zip", "--layer ROADS")[0].equals(expected)
    assert column(zipped("text.zip", {"data/a.csv": "v\n1\n", "README": "x"}), "v") == [1]
    for name in ["in.gpkg", "in.fgb"]:
        alone = converted(exported(name, SHAPES["POINT"]))[0]
        assert converted(zipped("one.zip", {name: Path(name).read_bytes()}))[0].equals(alone)
    fails(f"convert {zipped('none.zip', {'a.pdf': '', 'b.kml': ''})} x.parquet", "no file of a format")
    damaged = Path("two.zip").read_bytes().replace("Peña".encode(), b"Pena!")
    fails(f"convert {write('bad.zip', damaged)} x.parquet --layer roads", "damaged")


def test_a_folder_of_shapefiles_or_of_zips_is_one_table():
    Path("shapes").mkdir()
    Path("zips").mkdir()
    for name in "ab":
        exported(f"{name}.shp", SHAPES["POINT"])
        zipped(f"zips/{name}.zip", parts_of(name))
        for part in parts_of(name):
            shutil.move(part, "shapes")
    for folder in ["shapes", "zips", "'shapes/*.shp'"]:
        table, summary = converted(folder)
        assert table.num_rows == 6 and "skipped_files" not in notes(summary)


def test_a_geopackage_with_several_layers_lists_them():
    exported("in.gpkg", SHAPES["POINT"], flags="-nln wells")
    exported("in.gpkg", SHAPES["POLYGON"], flags='-update -nln my"fields')
    exported("in.gpkg", SHAPES["POINT"], flags="-update -nln plain -nlt NONE")
    fails("convert in.gpkg x.parquet", '3 layers: "my\\"fields", "plain", "wells"', "--layer")
    fails("convert in.gpkg x.parquet --layer well", '"wells"')
    assert shapely.from_wkb(column("in.gpkg", "WKT", "--layer 'My\"Fields'")[1]).area == 81
    assert "WKT" not in converted("in.gpkg", "--layer plain")[0].column_names
    fails("convert source.csv x.parquet --layer wells", "GeoPackage", code=2)


def test_a_geopackages_views_log_and_loose_types():
    made.layer("source.parquet", "points", 120_000)
    ogr2ogr("in.gpkg source.parquet -nln t -lco SPATIAL_INDEX=NO")
    with closing(sqlite3.connect("in.gpkg", isolation_level=None)) as database:
        database.executescript("""
            PRAGMA journal_mode = WAL;
            DELETE FROM t WHERE fid % 3 = 0;
            UPDATE t SET levels = 1.5, height = 'tall', fid = 9000000000000 WHERE fid = 1;
            ALTER TABLE t ADD seen DATETIME;
            UPDATE t SET seen = '2024-01-01T10:00:00.000Z' WHERE fid = 119999;
            CREATE VIEW v AS SELECT id, name FROM t WHERE id % 2 = 1;
            INSERT INTO gpkg_contents (table_name, data_type) VALUES ('v', 'attributes');
        """)
        table, summary = converted("in.gpkg", "--layer t --memory 64MB")
        last, seen = table.slice(79_999).to_pylist()[0], datetime(2024, 1, 1, 10, tzinfo=UTC)
        assert table.num_rows == 80_000 and (last["fid"], last["levels"], last["height"]) == (9 * 10**12, 1.5, "tall")
        assert table["seen"].drop_null().to_pylist() == [seen] and "widened" in notes(summary)
        assert column("in.gpkg", "id", "--layer v --memory 64MB") == [
            one for (one,) in database.execute("SELECT id FROM v")
        ]
        fails("convert in.gpkg x.parquet --layer t --no-widen", "row 79999", "--type")
    assert pq.read_schema("out.parquet").names == ["id", "name"]


@pytest.mark.parametrize("extension", ["gpkg", "fgb"])
def test_a_curve_is_named_and_can_be_set_aside(extension):
    source = exported(f"in.{extension}", ["POINT (1 2)"] * 2)
    write("source.csv", Path("source.csv").read_text().replace("POINT  (1 2)", '"CIRCULARSTRING (0 0, 1 1, 2 0)"', 1))
    Path(source).unlink()
    ogr2ogr(f"{source} source.csv -lco SPATIAL_INDEX=NO")
    fails(f"convert {source} x.parquet", "row 1", "curve", "ogr2ogr")
    assert converted(source, "--rejects bad.csv")[1]["rows_rejected"] == 1


@pytest.mark.parametrize("name", ["in.shp", "in.shx", "in.dbf", "in.gpkg", "in.fgb", "in.shp.zip"])
def test_a_file_that_is_cut_off_is_an_error(name):
    made.layer("source.parquet", "footprints", 3000)
    source = "in.shp" if name in ("in.shx", "in.dbf") else name
    ogr2ogr(f"{source} source.parquet")
    whole = Path(name).read_bytes()
    for length in [11, 120, len(whole) // 2, len(whole) - 9]:
        write(name, whole[:length])
        fails(f"convert {source} x.parquet", "cut short")


def test_a_flatgeobufs_index_serves_a_box_remotely(bucket):
    made.layer("source.parquet", "footprints", 100_000)
    ogr2ogr("in.fgb source.parquet")
    url, frame = bucket.put("in.fgb", Path("in.fgb").read_bytes()), geopandas.read_parquet("source.parquet")
    for x, y in shapely.get_coordinates(frame.centroid)[np.random.default_rng(0).integers(0, 100_000, 3)]:
        box = (x - 9000, y - 9000, x + 9000, y + 9000)
        expected = sorted(frame.id[frame.intersects(shapely.box(*box))])
        for source in [url, "in.fgb"]:
            table, summary = converted(source, "--bbox {},{},{},{}".format(*box))
            assert sorted(table["id"].to_pylist()) == expected
            assert summary["bytes_read"] < Path("in.fgb").stat().st_size / 20 and summary["requests"] < 30
    assert converted("in.fgb", "--bbox 0,0,1e6,1e7")[0].equals(converted(url)[0])
    fails(f"convert {url} x.parquet --bbox 10,50,11,51", "degrees")


@pytest.mark.parametrize("name", ["out.shp", "out.gpkg", "out.fgb", "out.kml", "out.xlsx", "out.csv --to gpkg"])
def test_an_output_in_a_format_that_is_not_written_names_ogr2ogr(name):
    fails(f"convert {write('in.csv', 'a')} {name}", "ogr2ogr", code=2)


def test_a_shapefiles_widest_integers_are_exact():
    write("source.csvt", "Integer64,WKT")
    ogr2ogr(f"in.shp {write('source.csv', f'v,WKT{chr(10)}{-(2**62) - 1},POINT (1 2)')}")
    assert column("in.shp", "v") == [-(2**62) - 1]


def test_formats_that_name_their_geometry_differently_are_one_table():
    sources = " ".join(exported(f"in.{extension}", SHAPES["POINT"]) for extension in ["gpkg", "shp"])
    assert (
        converted(sources, "--columns i --bbox 0,0,5,5 --type day=text --type local=text --type zoned=text")[0].num_rows
        == 2
    )
    for extension in ["gpkg", "shp"]:
        ok(f"convert in.{extension} {extension}.parquet --columns i")
    fails("convert gpkg.parquet shp.parquet x.parquet", "shp.parquet", 'its geometry is named "geometry"')


def test_a_geopackage_that_was_zipped_with_changes_in_its_log_is_refused():
    exported("in.gpkg", SHAPES["POINT"])
    assert converted(zipped("a.zip", parts_of("in") | {"in.gpkg-wal": ""}))[0].num_rows == 3
    fails(f"convert {zipped('b.zip', parts_of('in') | {'in.gpkg-wal': 'frames'})} x.parquet", "while it was open")
