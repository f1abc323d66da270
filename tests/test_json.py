"""Plain JSON and GeoJSON, in and out."""

import gzip
import json
import math
import random
from pathlib import Path

import duckdb
import geopandas as gpd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

from tests import tables
from tests.command import converted, fails, geo, notes, ok, peak_rss, run, write
from tests.documents import assert_equal, back, item, lines, read_lines, round_trip

KEYS = ["a", "b", "c", "", "a.b", 'é\n"', "properties.a", "feature.id", "id", "type", "geometry", "A"]
SCALARS = [
    lambda rng: None,
    lambda rng: rng.random() < 0.5,
    lambda rng: rng.randrange(-5, 5),
    lambda rng: rng.choice([2**53 + 1, -(2**63), 2**63 - 1, 2**64, 7]),
    lambda rng: rng.choice([0.5, -0.0, 1e300, 5e-324, rng.random()]),
    lambda rng: rng.choice(["", "x", '}"{\\', "\U0001f600\t", "null", "2024-01-01T00:00:00Z"]),
]


def maker(rng, depth):
    """Makes values that are mostly of one shape."""
    scalar, noise = rng.choice(SCALARS), rng.choice([0, 0, 0.002, 0.3])
    match rng.randrange(4) if depth else 0:
        case 2:
            child = maker(rng, depth - 1)
            usual = lambda: [child() for _ in range(rng.randrange(3))]  # noqa: E731
        case 3:
            usual = object_maker(rng, depth - 1)
        case _:
            usual = lambda: scalar(rng)  # noqa: E731
    return lambda: maker(rng, depth)() if rng.random() < noise else usual()


def object_maker(rng, depth, least=0):
    children = {
        key: (maker(rng, depth), rng.choice([1, 1, 0.9, 0.01])) for key in rng.sample(KEYS, rng.randrange(least, 7))
    }
    return lambda: {key: make() for key, (make, share) in children.items() if rng.random() < share}


@pytest.mark.parametrize("seed", range(45))
def test_random_documents_come_back_equal_from_one_file_and_from_merged_ones(seed):
    rng = random.Random(seed)
    make, count = object_maker(rng, 3, least=3), rng.choice([5, 50, 300, 300, 1000, 9000])
    match seed % 3:
        case 0:
            records, to = [{"n": number} | make() for number in range(count)], "--to json"
        case 1:
            records, to = [item(number, make(), extra=make()) for number in range(count)], "--to stac"
        case _:
            features = ({"type": "Feature", "geometry": item(number)["geometry"]} for number in range(count))
            records, to = [feature | {"properties": make()} for feature in features], ""
    for name, part in {"all": records, "head": records[: count // 2], "tail": records[count // 2 :]}.items():
        ok(f"convert {lines(f'{name}.json', part)} {name}.parquet")
    ok("convert head.parquet tail.parquet merged.parquet")
    ok("convert all.json sorted.parquet --sort '1 + 1'")
    for name in ["all.parquet", "merged.parquet", "sorted.parquet"]:
        assert pq.read_table(name).num_rows == count
        assert_equal(back(name, to), records)


RECORDS = [{"n": number, "s": f"é{{{number}"} for number in range(3)]
TEXTS = {
    "lines": "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS),
    "windows": "\ufeff\r\n" + "\r\n\r\n".join(map(json.dumps, RECORDS)),
    "array": json.dumps(RECORDS),
    "indented": json.dumps(RECORDS, indent=2),
    "joined": "".join(map(json.dumps, RECORDS)),
    "indented_one_by_one": "\n".join(json.dumps(record, indent=1) for record in RECORDS),
    "sequence": "".join(f"\x1e{json.dumps(record)}\n" for record in RECORDS),
}


@pytest.mark.parametrize("layout", TEXTS)
def test_every_layout_gives_the_same_table(layout):
    text = TEXTS[layout]
    assert converted(write("in.json", text))[0].to_pylist() == RECORDS
    assert converted("-", stdin=gzip.compress(text.encode()))[0].to_pylist() == RECORDS
    assert converted(write("wide.json", text.lstrip("\ufeff").encode("utf-16")))[0].to_pylist() == RECORDS


def test_types_are_the_narrowest_that_lose_nothing():
    rows = [{"i": 1, "f": 1, "s": "a", "l": [], "o": {"x": None}}, {"i": -(2**63), "f": 0.5, "s": None, "l": [1]}]
    assert "json_text" not in notes(round_trip(rows, to="json"))
    types = [pa.int64(), pa.float64(), pa.string(), pa.list_(pa.int64()), pa.struct({"x": pa.string()})]
    assert pq.read_schema("out.parquet").types == types
    write("odd.json", '{"nan": NaN, "huge": 1e999}\n{"nan": -Infinity, "huge": 1}')
    assert math.isnan(converted("odd.json")[0]["nan"][0].as_py())
    assert run("convert out.parquet - --to json").stdout == b'{"nan":NaN,"huge":1e999}\n{"nan":-Infinity,"huge":1}\n'


def test_given_types_and_made_geometry():
    lines("in.json", [{"at": "2024-01-02T03:04:05Z", "n": 3, "lon": 1, "lat": 2.5}])
    table = converted("in.json", "--type at=timestamptz --type n=int8 --xy lon,lat")[0]
    assert table.schema.types[:2] == [pa.timestamp("us", "UTC"), pa.int8()]
    assert back("out.parquet", "--to json")[0]["geometry"] == {"type": "Point", "coordinates": [1, 2.5]}
    fails("convert in.json bad.parquet --type lat=int64", "line 1", "2.5 is not an integer", '"lat"')
    fails("convert in.json bad.parquet --type late=int64", "no column")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"a": 1}\n{"a": 2,}\n', ["line 2", "broken"]),
        ('{"a": 1}\n\n{"a": "cut', ["line 3", "broken"]),
        ('[\n{"a": 1},\n{"a": 2,\n "b": tru}]', ["line 4", "broken"]),
        ('[\n{"a": 1}\n{"a": 2}]', ["line 3", "`,` is missing"]),
        ('[{"a": 1},\n{"a": "no end}, {"a": 2}]', ["line 2", "broken"]),
        ('{"type": "FeatureCollection", "features": [\n', ["line 2", "ends in the middle"]),
        ('{"a": 1, "b": {"c": 1, "c": 2}}', ["twice", '"b.c"']),
        ("[1, 2]", ["must be an object"]),
        ("[]", ["no records"]),
        ("<html>Not found</html>", ["line 1", "broken"]),
        ('{"a": "caf\xe9"}'.encode("latin-1"), ["--encoding"]),
        ('{"a": ' + "[" * 100_000 + "]" * 100_000 + "}", ["200 deep"]),
        (json.dumps({f"k{key}": 1 for key in range(20_001)}), ["20000", "limit"]),
        ('{"type": "Feature", "id": 7, "geometry": {"type": "Circle", "coordinates": []}}', ["id 7", "Circle"]),
        ('{"type": "Feature", "geometry": {"type": "Point", "coordinates": [1]}}', ["fewer than two"]),
        ('{"type": "Feature", "geometry": null}\n{"type": "Catalog"}', ["line 2", '"Feature"']),
    ],
    ids=range(16),
)
def test_bad_json_names_the_file_the_line_and_the_cause(text, expected):
    fails(f"convert {write('in.json', text)} out.parquet", "in.json", *expected)


def test_a_huge_record_is_refused_with_the_memory_that_it_needs():
    write("in.json", json.dumps([{"a": "x" * 5_000_000}]))
    fails("convert in.json out.parquet --memory 64MB", "line 1", "--memory")
    assert ok("convert in.json out.parquet")["rows_written"] == 1


def test_deep_values_are_kept_as_text():
    deep = 1
    for _ in range(90):
        deep = {"in": [deep]}
    assert "json_text" in notes(round_trip([deep], to="json"))
    assert pq.read_table("out.parquet").num_rows == 1


def test_rejects_leave_no_trace_in_the_schema():
    good = [json.dumps({"n": number, "pad": "x" * 50}) for number in range(40_000)]
    write("in.json", "\n".join(['{"n": "first", "odd": 1', *good, "[]", '{"n": 1}{"n": 2}']))
    table, summary = converted("in.json", "--rejects bad.csv --memory 64MB")
    assert table.schema.names == ["n", "pad"] and table["n"].to_pylist() == list(range(40_000))
    assert (summary["rows_read"], summary["rows_rejected"]) == (40_003, 3)
    assert duckdb.sql("select line from 'bad.csv'").fetchall() == [(1,), (40_002,), (40_003,)]


def test_a_limit_ends_the_reading_before_a_later_flaw():
    write("in.json", "".join(f'{{"n": {number}}}\n' for number in range(500_000)) + "broken")
    for flags, expected in [("", [0, 1]), ("--where 'n > 5000'", [5001, 5002])]:
        table, summary = converted("in.json", f"--limit 2 {flags}")
        assert table["n"].to_pylist() == expected and summary["bytes_read"] < 2_000_000


def test_every_geometry_type_agrees_with_geopandas():
    frame = tables.shapes(400, 1)
    write("in.geojson", frame.to_json(drop_id=True))
    ok("convert in.geojson out.parquet")
    ours, theirs = (
        gpd.read_parquet("out.parquet"),
        gpd.GeoDataFrame.from_features(json.loads(Path("in.geojson").read_text())),
    )
    assert ours.crs.to_epsg() == 4326 and list(ours.geometry.to_wkt()) == list(theirs.geometry.to_wkt())
    frame.to_parquet("frame.parquet")
    ok("convert frame.parquet out.geojson")
    features = json.loads(Path("out.geojson").read_text())["features"]
    shapes = [feature["geometry"] and shapely.from_geojson(json.dumps(feature["geometry"])) for feature in features]
    assert list(shapely.to_wkt(shapes)) == list(shapely.to_wkt(frame.geometry.array))
    assert features[3]["properties"] == {"id": 3, "name": "n3"}


def test_what_a_feature_has_beside_its_properties_comes_back():
    geometries = [
        {"coordinates": [1, 2], "type": "Point", "bbox": [1, 2, 1, 2]},
        {"type": "LineString", "coordinates": [[1, 2], [3, 4, 5]]},
        {"type": "Point", "coordinates": [1, 2, 3, 4]},
        {"type": "Point", "coordinates": []},
    ]
    features = [
        {
            "id": number,
            "type": "Feature",
            "title": "t",
            "geometry": shape,
            "properties": {"type": "x"} if number else None,
        }
        for number, shape in enumerate(geometries)
    ]
    whole = {"features": features, "name": "layer", "type": "FeatureCollection"}
    table = converted(write("in.geojson", json.dumps(whole)))[0]
    assert table["id"].to_pylist() == [0, 1, 2, 3] and table["type"][1].as_py() == "x"
    ok("convert out.parquet back.geojson.gz")
    assert json.loads(gzip.decompress(Path("back.geojson.gz").read_bytes())) == whole
    ok("convert out.parquet lines.geojsonl")
    assert read_lines("lines.geojsonl") == features


def test_an_old_crs_member_is_honoured_and_output_is_in_lon_lat():
    crs = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::3857"}}
    point = {"type": "Feature", "properties": {}, "geometry": {"type": "Point", "coordinates": [111319.49079327357, 0]}}
    write("in.geojson", json.dumps({"type": "FeatureCollection", "features": [point], "crs": crs}))
    ok("convert in.geojson out.parquet")
    assert geo("out.parquet")["columns"]["geometry"]["crs"]["id"]["code"] == 3857
    assert "reprojected" in notes(ok("convert out.parquet out.geojson"))
    assert json.loads(Path("out.geojson").read_text())["features"][0]["geometry"]["coordinates"] == pytest.approx(
        [1, 0]
    )
    fails("convert out.parquet bad.geojson -d EPSG:3857", "lon/lat", code=2)


def test_an_empty_collection_and_a_bare_geometry():
    assert converted(write("empty.geojson", '{"type": "FeatureCollection", "features": []}'))[0].num_rows == 0
    ok("convert out.parquet back.geojson")
    assert json.loads(Path("back.geojson").read_text()) == {"type": "FeatureCollection", "features": []}
    write("area.geojson", json.dumps(item(3)["geometry"]))
    lines("in.json", map(item, range(9)))
    assert converted("in.json", "--intersects area.geojson")[0]["id"].to_pylist() == ["item-2", "item-3", "item-4"]


def test_any_table_becomes_json():
    pq.write_table(tables.of_every_type(50, 3), "in.parquet")
    rows, table = back("in.parquet", "--to json"), pq.read_table("in.parquet")
    for name in ["noise", "double", "text_gappy", "flag_null", "list", "uint64"]:
        assert [row[name] for row in rows] == table[name].to_pylist()
    assert {row["special"] for row in rows} == {0, 1.5, "Infinity", "-Infinity"}


@pytest.mark.parametrize("flags", ["", "--limit 2", "--where 'row % 7 > 2'"])
def test_what_nearly_every_row_repeats_is_written_for_each_as_it_is(flags):
    bands = [{"name": "red", "scale": 0.5}, {"name": "re", "scale": 0.5}]
    usual_and_odd = [
        (1, 2),
        (0.0, -0.0),
        (True, False),
        ('a"b', None),
        ([], [1]),
        (["ab", "c"], ["a", "bc"]),
        ([1, 1], [1]),
        ([[1], [2, 3]], [[1, 2], [3]]),
        ([None, True], [True, None]),
        (bands, bands[::-1]),
        ({"a": 1, "b": {"c": "x"}, "d": 2}, {"a": 1, "b": None, "d": 2}),
        ({"a": 1, "b": "x", "d": 2}, {"a": 1, "b": "y", "d": 2}),
    ]
    columns = {"row": range(40)}
    for number, (usual, odd) in enumerate(usual_and_odd):
        for place in [0, 1, 18, 39, None]:
            columns[f"c{number}_{place}"] = [odd if row == place else usual for row in range(40)]
    pq.write_table(pa.table(columns), "in.parquet", row_group_size=20)
    rows, expected = back("in.parquet", f"--to json {flags}"), pa.table(columns).to_pylist()
    assert len(rows) >= 2
    assert json.dumps(rows) == json.dumps([expected[row["row"]] for row in rows])


def test_a_collection_larger_than_memory():
    with open("in.geojson", "w") as file:
        feature = json.dumps({"type": "Feature", "geometry": item(1)["geometry"], "properties": {"s": "x" * 150}})
        file.write('{"type": "FeatureCollection", "features": [' + ",".join([feature] * 700_000) + "]}")
    assert peak_rss("convert in.geojson out.parquet --memory 96MB -q") < 96_000_000
    assert peak_rss("convert out.parquet back.geojson --memory 96MB -q") < 96_000_000
    assert pq.read_metadata("out.parquet").num_rows == 700_000


MIXED = [{"id": 0, "v": "s", "o": {"v": 1}}, {"id": 1, "v": 3, "o": {"v": "t"}}, {"id": 2, "v": 'a"', "o": {"v": 1}}]


def test_sql_sees_mixed_values_as_text_whatever_each_file_holds():
    for number, record in enumerate(MIXED):
        ok(f"convert {lines('in.json', [record])} {number}.parquet")
    for source in ["?.parquet", lines("in.json", MIXED)]:
        for condition, wanted in [("v = 's'", [0]), ("v = '3'", [1]), ("o.v = 't'", [1]), ("v < 'b'", [1, 2])]:
            assert_equal(back(source, f'--where "{condition}"'), [MIXED[number] for number in wanted])
        assert_equal(back(source, "--sort v"), [MIXED[1], MIXED[2], MIXED[0]])


def test_a_partition_key_never_mixes_types():
    fails(f"convert {lines('in.json', MIXED)} out/ --partition-by v", "mixed types", "AS name")
    ok("convert in.json copy/ --partition-by 'v as name'")
    assert_equal(back("copy", "--sort id"), MIXED)
    for index, (old, new) in enumerate([("a", 5), (None, 5), (1, 1.5), (1, "01")]):
        ok(f"convert {lines('in.json', [{'id': 1, 'k': old}])} {index}/ --partition-by k")
        fails(
            f"convert {lines('in.json', [{'id': 2, 'k': new}])} {index}/ --partition-by k --upsert id", "partition key"
        )
