"""Text as people and spreadsheets save it."""

import csv
import io
import json
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import geopandas
import pyarrow.parquet as pq
import pytest
import shapely

from tests.command import column, converted, fails, geo, notes, ok, run, write
from tests.test_text_in import ROWS, late

HEADER = ["id", "name", "zip", "lon", "lat", "output", "active", "opened", "seen", "note"]
RECORDS = [
    [
        1,
        "Peña Verde",
        "93531",
        -121.55735,
        37.5,
        1250000.5,
        True,
        date(2013, 1, 17),
        datetime(2024, 3, 25, 14, 5),
        'a, "b"',
    ],
    [2, "Alta", "00501", -119.162, 38.902, 12.0, False, date(2021, 10, 4), datetime(2024, 11, 2, 0, 30), None],
    [3, "O'Neil; Sons", "89101", -118.0, 36.25, -1005.9, True, date(1999, 12, 31), datetime(2023, 1, 5, 12, 0), "x"],
]


def saved(delimiter=",", number=str, day="%Y-%m-%d", clock="%H:%M:%S", truth=str.lower, header=HEADER, **dialect):
    def spelled(value):
        if isinstance(value, date):
            return value.strftime(f"{day} {clock}" if isinstance(value, datetime) else day)
        return truth(str(value)) if isinstance(value, bool) else number(value) if isinstance(value, float) else value

    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **dialect).writerows([header, *[map(spelled, row) for row in RECORDS]])
    return text.getvalue()


def with_comma(value, group=""):
    return f"{value:,}".replace(",", "_").replace(".", ",").replace("_", group)


def padded(text, width):
    return "".join(f"{line}{',' * width}\r\n" for line in text.splitlines())


WAYS = {
    "semicolons": (saved(";"), "delimiter"),
    "tabs": (saved("\t"), "delimiter"),
    "bars": (saved("|"), "delimiter"),
    "sep line": ("\ufeffsep=:\r\n" + saved(":"), "sep_line"),
    "title": ("Power plants, 2024\n" + saved(), "title"),
    "title in a sheet": ("Power plants;;;;;;;;;\n;;;;;;;;;\nExported;2024-05-01;;;;;;;;\n" + saved(";"), "title"),
    "comments": ("# one, two, three, four, five, six, seven\n#\n" + saved(), "title"),
    "groups above the header": ("Plant,,,Place,,State,,,,\n" + saved(), "title"),
    "empty rows": (",,,\n" + saved().replace("\n2,", "\n,,,,,,,,,\n   \n\n2,") + ",,,,,,,,,\n" * 9, "empty_rows"),
    "trailing delimiters": (padded(saved(), 3), "trailing_delimiters"),
    "trailing in the header": (saved().replace("note", "note,"), "trailing_delimiters"),
    "trailing in the rows": (padded(saved(), 1).replace("note,", "note"), "trailing_delimiters"),
    "spaces round names": (saved(header=[f"{name} " for name in HEADER]), None),
    "spaces round numbers": (saved(number=" {}\u00a0".format, day=" %Y-%m-%d"), None),
    "spaces after delimiters": (saved("|").replace("|", ", ").replace('""', "").replace(" b", ' ""b""'), "padded"),
    "everything quoted": (saved(quoting=csv.QUOTE_ALL), None),
    "decimal commas": (saved(";", with_comma), "decimal_comma"),
    "decimal commas and tabs": (saved("\t", with_comma), "decimal_comma"),
    "thousands points": (saved(";", lambda value: with_comma(value, ".")), "decimal_comma"),
    "thousands spaces": (saved(";", lambda value: with_comma(value, "\u202f")), "decimal_comma"),
    "thousands commas": (saved(number="{:,}".format), "decimal_comma"),
    "typographic minus": (saved(number=lambda value: str(value).replace("-", "\u2212")), None),
    "capital booleans": (saved(truth=str.upper), None),
    "day first": (saved(day="%d/%m/%Y", clock="%H:%M"), "date_format"),
    "month first": (saved(day="%-m/%-d/%Y", clock="%-I:%M:%S %p"), "date_format"),
    "dots": (saved(day="%d.%m.%Y"), "date_format"),
    "year first": (saved(day="%Y/%m/%d"), "date_format"),
    "month names": (saved(day="%d-%b-%Y"), "date_format"),
    "long month names": (saved(day="%B %-d, %Y"), "date_format"),
}


@pytest.mark.parametrize("way", WAYS)
def test_each_way_to_save_a_table_gives_the_same_table(way):
    text, code = WAYS[way]
    table, summary = converted(write("in.csv", text))
    assert table.select(HEADER).to_pylist() == [dict(zip(HEADER, row, strict=True)) for row in RECORDS]
    assert table.equals(converted(write("clean.csv", saved()))[0])
    assert set(notes(summary)) >= {"geometry", *([code] if code else [])}
    assert not any(note["warning"] for note in summary["notes"])


@pytest.mark.parametrize(
    ("text", "named", "flag", "expected"),
    [
        ("v;n\n03/04/2025;1\n", "%m/%d/%Y", "--date-format %d/%m/%Y", date(2025, 4, 3)),
        ("v;n\n03/04/2025 8:00;1\n", "%d/%m/%Y", "--date-format MM/DD/YYYY", datetime(2025, 3, 4, 8)),
        ("v;n\n3/4/25;1\n", "--date-format", "--date-format %m/%d/%y", date(2025, 3, 4)),
        ("v;n\n1,234;1\n", "--decimal-point", "--decimal-comma", 1.234),
        ("v;n\n1,234;1\n", "--decimal-comma", "--decimal-point", 1234),
        ("v;n\n1.200;1\n", "--decimal-point", "--decimal-comma", 1200),
        ("v;n\n1.234;1,5\n", "--decimal-point", "--decimal-comma", 1234),
        ('v,n\n"1,5",1\n', "list", "--decimal-comma", 1.5),
        ("v;n\n912 345 678;1\n", "code", "--decimal-point", 912345678),
    ],
)
def test_where_two_readings_fit_the_column_stays_text_and_a_flag_decides(text, named, flag, expected):
    table, summary = converted(write("in.csv", text))
    assert table["v"][0].as_py() in text and named in notes(summary)["ambiguous"]["message"]
    table, summary = converted("in.csv", flag)
    assert table["v"].to_pylist() == [expected] and "ambiguous" not in notes(summary)


@pytest.mark.parametrize(
    ("early", "later", "first", "last"),
    [
        ("03/04/2025", "25/04/2025", date(2025, 4, 3), date(2025, 4, 25)),
        ("03/04/2025", "04/25/2025", date(2025, 3, 4), date(2025, 4, 25)),
        ("01/01/2025", "03/04/2025", "01/01/2025", "03/04/2025"),
        ("25/04/2025", "04/25/2025", "25/04/2025", "04/25/2025"),
        ("1", "2,5", 1.0, 2.5),
        ("1,234", "2,5", 1.234, 2.5),
        ("1.234", "2,5", "1.234", "2,5"),
        ("1.5", "2,5", "1.5", "2,5"),
        ("2,5", "1.234", "2,5", "1.234"),
        ("", "03/04/2025", None, "03/04/2025"),
    ],
)
def test_a_late_value_settles_or_unsettles_a_spelling(early, later, first, last):
    text = late("@", "#").replace(",", ";").replace("@", early).replace("#", later)
    table, summary = converted(write("in.csv", text))
    assert (table["v"][0].as_py(), table["v"][ROWS].as_py()) == (first, last)
    assert ("ambiguous" in notes(summary)) == isinstance(last, str)


def test_given_formats_and_types_follow_the_notation():
    write("in.csv", "day;n;at;price;f\n20250403;20250499;3.4.25 08:00 +0200;1.234,50;0,5\n")
    flags = "--type 'price=decimal(8,2)' --type f=float32"
    row = converted("in.csv", f"--date-format %Y%m%d {flags}")[0].to_pylist()[0]
    assert (row["day"], row["n"], row["price"], row["f"]) == (date(2025, 4, 3), 20250499, Decimal("1234.50"), 0.5)
    assert column("in.csv", "at", "--date-format '%d.%m.%y %H:%M %z'") == [datetime(2025, 4, 3, 6, tzinfo=UTC)]
    fails(f"convert {write('in.csv', 'v;n' + chr(10) + '03/04/2025;1')} x.parquet --type v=date", "--date-format")
    fails("convert in.csv x.parquet --date-format %d/%m", "whole date", code=2)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("tags\na;b;c\nd;e;f\n", {"tags": ["a;b;c", "d;e;f"]}),
        ("name,,\nx,y,z\n", {"name": ["x"], "column_2": ["y"], "column_3": ["z"]}),
        (",a\nx,5\n", {"column_1": ["x"], "a": [5]}),
        ("a,a,\n1,2,\n", {"a": [1], "a_2": [2]}),
        ("a,b\nx;y;z,1\nu;v;w,2\n", {"a": ["x;y;z", "u;v;w"], "b": [1, 2]}),
        ("Area, m2;Price\n1,5;2\n", {"Area, m2": [1.5], "Price": [2]}),
        ('a,b\n" x ",""\n', {"a": [" x "], "b": [""]}),
        ("Source,WDI\n\nCountry,2019,2020\nNorway,1.5,2.5\n", {"Country": ["Norway"], "2019": [1.5], "2020": [2.5]}),
    ],
)
def test_a_row_with_data_is_never_guessed_away(text, expected):
    assert converted(write("in.csv", text))[0].to_pydict() == expected


@pytest.mark.parametrize("text", ["name\nSmith, John\nDoe, Jane\n", "a,b\n1,2,3\n4,5,6\n", "a,b\n1,x\n2,y\n3,Smith,\n"])
def test_extra_fields_are_not_taken_for_a_title_or_a_trailing_delimiter(text):
    fails(f"convert {write('in.csv', text)} out.parquet", "fields where the first has", "--skip-rows")


def test_an_unnamed_column_that_gets_data_late_is_kept():
    text = late("1").replace("\n", ",\n") + "1,p,late\n"
    assert column(write("in.csv", text), "column_3") == [None] * ROWS + ["late"]


def test_what_looks_wrong_is_pointed_out():
    def remarks(text):
        return notes(converted(write("in.csv", text))[1])

    assert '"MW" on line 2' in remarks("name,power\n,MW\na,1.5\nb,2\n")["mostly_typed"]["message"]
    assert "--skip-rows" in remarks("Population,,\nCountry,2019,2020\nA,1,2\n")["title"]["message"]
    assert "--no-header" in remarks("a,1.5\nb,2.5\n")["no_header"]["message"]
    assert "both ',' and ';'" in remarks("a,b;c\nd,e;f\n")["delimiter"]["message"]
    assert converted(write("in.csv", "Title,,\na,b,c\n1,2,3\n"), "--skip-rows 0")[0].num_rows == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\n<!DOCTYPE html>\n<html><title>404, not found</title>", "HTML page"),
        (b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>', "XML"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(99), "Excel"),
        (None, "Excel"),
    ],
)
def test_what_is_not_text_is_named(content, cause):
    with zipfile.ZipFile("in.csv", "w") as workbook:
        workbook.writestr("xl/workbook.xml", "")
    fails(f"convert {write('in.csv', content) if content else 'in.csv'} out.parquet", cause)


def shapes_of(text, flags=""):
    _, summary = converted(write("in.csv", text), flags)
    return geopandas.read_parquet("out.parquet"), summary


@pytest.mark.parametrize(
    "names", ["lon,lat", "Longitude,Latitude", "LNG,LAT", "stop_lon,stop_lat", "myLongitude,myLatitude"]
)
def test_a_pair_of_coordinates_is_found_and_kept(names):
    frame, summary = shapes_of(f"{names}\n10.5,59.1234567890123456789\nunknown,1\n-3,4\n")
    assert list(frame.columns) == [*names.split(","), "geometry"] and frame.crs == "EPSG:4326"
    assert list(frame.geometry) == [shapely.Point(10.5, 59.1234567890123456789), None, shapely.Point(-3, 4)]
    assert notes(summary)["not_coordinates"]["warning"] and notes(summary)["null_geometry"]["count"] == 1


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("x,y\n1,2\n", "--src-crs"),
        ("from_lon,from_lat,to_lon,to_lat\n1,2,3,4\n", "--xy from_lon,from_lat or --xy to_lon,to_lat"),
        ("lon,lat\n10°E,59°N\n", "not numbers"),
        ("a,b\nPOINT(1 2),POINT(3 4)\n", "--wkt"),
    ],
)
def test_an_unclear_geometry_is_left_with_the_reason(text, why):
    table, summary = converted(write("in.csv", text))
    assert "geometry" not in table.column_names and why in notes(summary)["no_geometry"]["message"]
    fails("prepare in.csv x.parquet", why)


def test_x_and_y_need_a_crs_and_swapped_columns_are_suspected():
    frame, _ = shapes_of("X,Y,lon,lat\n500000,5500000,9,49\n", "-s EPSG:32632")
    assert (frame.geometry[0], frame.crs) == (shapely.Point(500000, 5500000), "EPSG:32632")
    assert "swapped" in notes(shapes_of("lon,lat\n37,-122\n")[1])["not_lon_lat"]["message"]
    fails("prepare in.csv x.parquet", "line 2", "swapped")


@pytest.mark.parametrize("spell", ["wkt", "ewkt", "hex", "ewkb", "big-endian ewkb"])
def test_a_column_of_shapes_is_found_with_its_crs(spell):
    shape, has_srid = shapely.set_srid(shapely.LineString([(1, 2, 3), (4, 5, 6)]), 3857), "ew" in spell
    wkb = shapely.to_wkb(shape, hex=True, include_srid=has_srid, byte_order=int("big" not in spell))
    text = {"wkt": shape.wkt, "ewkt": f"SRID=3857;{shape.wkt}"}.get(spell, wkb)
    frame, _ = shapes_of(f'name,The_Geom,lon,lat\nPoint Reyes,"{text}",1,2\nb,,1,2\n')
    assert list(frame.geometry) == [shape, None] and frame.crs == (3857 if has_srid else 4326)


def test_shapes_in_metres_have_an_unknown_crs_and_curves_are_named():
    assert notes(shapes_of("wkt\nPOINT (500000 5500000)\n")[1])["unknown_crs"]["warning"]
    assert geo("out.parquet")["columns"]["geometry"]["crs"] is None
    fails(
        f"convert {write('in.csv', 'n;wkt' + chr(10) + '1;CIRCULARSTRING(0 0,1 1,2 0)')} x.parquet",
        "curve",
        "--no-geometry",
    )


def test_no_geometry_is_looked_for_where_none_is_wanted():
    write("in.csv", "lon,lat,wkt\n1,2,POINT (3 4)\n")
    assert converted("in.csv", "--no-geometry")[0].to_pylist() == [{"lon": 1, "lat": 2, "wkt": "POINT (3 4)"}]
    assert run("convert in.csv -").stdout == Path("in.csv").read_bytes()
    ok("convert in.csv flat/ --no-geometry")
    ok("convert in.csv flat/ --append")
    assert pq.read_table("flat").column_names == ["lon", "lat", "wkt"]


def test_other_tables_are_searched_only_when_a_geometry_is_needed():
    write("in.json", json.dumps([{"Lon": 1.5, "Lat": 2}]))
    assert converted("in.json")[0].column_names == ["Lon", "Lat"]
    ok("prepare out.parquet prepared.parquet --columns LON")
    assert geopandas.read_parquet("prepared.parquet").geometry[0] == shapely.Point(1.5, 2)


def test_a_printed_schema_takes_the_geometry_that_was_found():
    write("schema.json", run(f"inspect {write('in.csv', saved())} --schema").stdout)
    assert converted("in.csv", "--schema schema.json")[0].equals(converted("in.csv")[0])


def test_columns_that_are_not_clearly_a_place_make_no_geometry():
    assert "geometry" not in converted(write("in.csv", "lat_error,lon_error\n0.4,0.6\n"))[0].column_names
    fails(f"prepare {write('in.csv', 'x;y' + chr(10) + '155.123;463.100')} x.parquet -s EPSG:28992", "--decimal-comma")


@pytest.mark.parametrize(
    ("old", "new", "flag"),
    [("10001", "02134", "v=int64"), ("2024-01-01T10:00+02:00", "2024-01-01 10:00", "v=timestamptz")],
)
def test_a_datasets_type_changes_no_appended_value_unless_it_is_asked_for(old, new, flag):
    write("old.csv", f"n,v\n1,{old}\n")
    write("new.csv", f"n,v\n2,{new}\n")
    ok("convert old.csv out/")
    fails("convert new.csv out/ --append", new, "its type in the dataset")
    assert ok(f"convert new.csv out/ --append --type {flag}")["rows_written"] == 1
