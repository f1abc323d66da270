"""STAC items to STAC-GeoParquet and back."""

import asyncio
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rustac
from stac_geoparquet.arrow import parse_stac_ndjson_to_parquet, stac_table_to_items

from bench.makers.stac import items
from tests.command import converted, fails, geo, notes, ok, peak_rss, run, write
from tests.documents import assert_equal, back, collection, item, lines, round_trip

SHAPE = {"type": "Point", "coordinates": [500_000.0, 4_000_000.0]}


def footer(path, key):
    return json.loads(pq.read_metadata(path).metadata[key.encode()])


def covering(path):
    return geo(path)["columns"]["geometry"].get("covering", {}).get("bbox", {}).get("xmin", [None])[0]


def read_by_rustac(path):
    async def read():
        return await rustac.read(path)

    return asyncio.run(read())["features"]


def test_the_output_follows_the_spec_and_other_libraries_read_it():
    records = list(items(40))
    write("c.json", json.dumps(collection("s2")))
    round_trip(records, "--collection-file c.json")
    schema = pq.read_schema("out.parquet")
    assert " ".join(schema.names[:9]) == "type stac_version stac_extensions id geometry bbox links assets collection"
    assert schema.field("datetime").type == pa.timestamp("us", "UTC")
    assert schema.field("bbox").type == pa.struct(dict.fromkeys(["xmin", "ymin", "xmax", "ymax"], pa.float64()))
    assert footer("out.parquet", "stac-geoparquet") == {"version": "1.0.0", "collections": {"s2": collection("s2")}}
    assert covering("out.parquet") == "bbox" and run("check out.parquet --deep --strict").returncode == 0
    for theirs in [list(stac_table_to_items(pq.read_table("out.parquet"))), read_by_rustac("out.parquet")]:
        for key in ["id", "bbox", "geometry", "links"]:
            assert_equal([record[key] for record in theirs], [record[key] for record in records])
        assert theirs[-1]["assets"]["preview"] == records[-1]["assets"]["preview"]


def test_another_librarys_file_is_read_and_merged():
    records = list(items(20))
    parse_stac_ndjson_to_parquet(lines("theirs.json", records), "theirs.parquet")
    assert_equal(back("theirs.parquet"), records)
    ok(f"convert {lines('ours.json', [item(1)])} ours.parquet")
    ok("convert theirs.parquet ours.parquet all.parquet")
    assert_equal(back("all.parquet"), [*records, item(1)])


ODD = {
    "null_geometry": [item(0), {key: value for key, value in item(1, geometry=None).items() if key != "bbox"}],
    "no_assets": [item(0, assets={}, links=[])],
    "some_assets": [item(0, assets={}), item(1)],
    "empty_object": [item(0, {"x": {"y": {}}})],
    "boxes": [item(0), item(1, bbox=[1, 0, -5, 2, 1.5, 5])],
    "late_key": [item(0), item(1, {"late": 1})],
    "always_null": [item(0, {"proj:epsg": None}), item(1, {"proj:epsg": 4326})],
    "null_datetime": [item(0, {"datetime": None, "start_datetime": "2020-01-01T00:00:00+02:00"}), item(1)],
    "micro_and_nano": [
        item(0, {"created": "2020-01-01T00:00:00.000001Z"}),
        item(1, {"created": "2020-01-01T00:00:00.123456789Z"}),
    ],
    "nano_and_far": [
        item(0, {"expires": "9999-01-01T00:00:00Z"}),
        item(1, {"expires": "2020-01-01T00:00:00.123456789Z"}),
    ],
    "not_a_time": [item(0, {"created": "2020-01-01T00:00:00Z"}), item(1, {"created": "last year"})],
    "projected": [item(0), item(1, {"proj:geometry": SHAPE}, assets={"a": {"href": "a", "proj:geometry": SHAPE}})],
    "odd_projected": [item(0, {"proj:geometry": SHAPE}), item(1, {"proj:geometry": {"type": "Blob"}})],
    "same_names": [item(0, {"id": "inner", "collection": 5, "geometry": "g", "properties.id": 1}, extra=[1])],
}
MIXED = {"nan": [0, "nan"], "list": ["a", ["a", "b"]], "big": [2**53 + 1, 0.5], "object": [{"a": 1}, [1]]}


@pytest.mark.parametrize("gap", [0, 9000])
@pytest.mark.parametrize("case", ODD)
def test_odd_items_come_back(case, gap):
    """With a gap, the items that differ are in different chunks."""
    round_trip([ODD[case][0]] * gap + ODD[case])
    assert pq.read_table("out.parquet").num_rows == gap + len(ODD[case])


@pytest.mark.parametrize("gap", [1, 9000])
@pytest.mark.parametrize("case", MIXED)
def test_values_of_mixed_types_become_json_text(case, gap):
    first, second = MIXED[case]
    summary = round_trip([item(0, {"v": first})] * gap + [item(1, {"v": second})])
    assert '"v"' in notes(summary)["json_text"]["message"]
    assert footer("out.parquet", "marquet:json")["text_columns"] == [["v"]]
    texts = pq.read_table("out.parquet")["v"].to_pylist()
    assert [json.loads(text) for text in (texts[0], texts[-1])] == MIXED[case]


def test_names_types_and_geometry_columns_of_odd_items():
    round_trip(ODD["same_names"] + ODD["projected"] + ODD["micro_and_nano"] + ODD["boxes"])
    table = pq.read_table("out.parquet")
    assert (table["id"][0].as_py(), table["properties.id"][0].as_py()) == ("item-0", "inner")
    assert table.schema.field("created").type == pa.timestamp("ns", "UTC")
    assert table.schema.field("bbox").type.names == ["xmin", "ymin", "zmin", "xmax", "ymax", "zmax"]
    assert geo("out.parquet")["columns"]["proj:geometry"]["crs"] is None
    assert run("check out.parquet --deep").returncode == 0


@pytest.mark.parametrize("bbox", [[0, 0, 0.5, 1.5], [170, 0, -170, 2]])
def test_a_box_that_does_not_hold_its_geometry_is_no_covering(bbox):
    records = [item(0, bbox=bbox), item(1)]
    round_trip(records)
    assert covering("out.parquet") == "geometry_bbox"
    assert converted("in.ndjson", "--bbox 0.9,0,0.95,1")[0]["id"].to_pylist() == ["item-0"]
    parse_stac_ndjson_to_parquet(
        lines("floats.json", [record | {"bbox": [*map(float, record["bbox"])]} for record in records]),
        "claimed.parquet",
    )
    assert "no_own_covering" in notes(ok("convert claimed.parquet copy.parquet")) and covering("copy.parquet") is None
    ok("prepare claimed.parquet prepared.parquet")
    assert covering("prepared.parquet") == "geometry_bbox"


def test_an_asset_key_for_each_item_keeps_the_schema_bounded():
    records = [item(number, assets={f"tile-{number}": {"href": "h", "roles": ["data"]}}) for number in range(30_000)]
    round_trip(records)
    assert len(pq.read_metadata("out.parquet").schema) < 20
    assert peak_rss("convert in.ndjson small.parquet --memory 96MB -q") < 96_000_000


def test_memory_does_not_grow_with_the_items():
    write("in.ndjson", Path(lines("few.ndjson", items(1000))).read_bytes() * 25)
    assert peak_rss("convert in.ndjson out.parquet --memory 128MB -q") < 128_000_000
    assert peak_rss("convert out.parquet back.ndjson --memory 128MB -q") < 128_000_000


def test_folders_globs_and_stores_of_single_items(bucket):
    records = [item(number) for number in range(120)]
    for name, record in [("collection", collection("c")), *((f"{n:03}/item", r) for n, r in enumerate(records))]:
        bucket.put(f"items/{name}.json", Path(write(f"items/{name}.json", json.dumps(record, indent=2))).read_bytes())
    write("items/000/table.csv", "a\n1\n")
    for source in ["items", "'items/**/*.json'", f"{bucket.url}/items/"]:
        assert converted(source)[1]["files_read"] == 121
        assert list(footer("out.parquet", "stac-geoparquet")["collections"]) == ["c"]
        assert_equal(back("out.parquet"), records)
    write("items/050/item.json", "{\n\n,")
    fails("convert items bad.parquet", "050/item.json", "line 3")


def test_selection_sorting_and_derived_keys():
    records = [item(number, {"datetime": f"202{number % 3}-01-01T00:00:00Z", "cloud": number}) for number in range(30)]
    lines("in.json", records)
    ok("convert in.json years --partition-by 'year(datetime)' --where 'cloud >= 10' --bbox 0,0,20.5,5 --sort hilbert")
    assert_equal(back("years", "--to stac --sort cloud"), records[10:21])
    assert_equal(back("years", "--sort cloud"), records[10:21])
    assert back("years", "--to json --sort cloud")[0]["cloud"] == 10


def test_drifted_files_merge_and_inspect_says_how_they_differ():
    old = [item(0, {"n": 1, "tags": [], "o": {"a": 1}, "e": {}})]
    new = [item(1, {"n": 1.5, "tags": [7], "o": {"b": "x"}, "e": {"k": 1}}, collection="d")]
    for name, records in {"c": old, "d": new}.items():
        write("c.json", json.dumps(collection(name)))
        ok(f"convert {lines('in.json', records)} {name}.parquet --collection-file c.json")
    assert "json_text" not in notes(ok("convert c.parquet d.parquet all.parquet"))
    assert_equal(back("all.parquet"), old + new)
    assert (
        list(footer("all.parquet", "stac-geoparquet")["collections"]) == ["c", "d"]
        and covering("all.parquet") == "bbox"
    )
    differences = {found["column"]: found["variants"] for found in ok("inspect c.parquet d.parquet")["differences"]}
    assert (differences["o.b"][0]["type"], differences["o.b"][0]["example"]) == (None, "c.parquet")
    assert {"n", "o.a", "tags"} <= differences.keys() and b"missing in 1 file" in run("inspect ?.parquet").stdout


def test_each_collection_gets_its_own_schema_and_an_upsert_keeps_it_so():
    first = [item(n, {"v": n, "a": True}, assets={f"a{key}": {"href": "h"} for key in range(300)}) for n in range(3)]
    second = [
        item(n, {"v": "x"}, collection="d", assets={f"b{key}": {"href": "h"} for key in range(300)}) for n in range(3)
    ]
    write("c.json", json.dumps([collection("c"), collection("d")]))
    line = "convert in.json mirror --partition-by collection --upsert collection,id --collection-file c.json"

    def check(records):
        lines("in.json", records)
        ok(line)
        [ours], [other] = (Path(f"mirror/collection={name}").iterdir() for name in "cd")
        assert pq.read_schema(other).field("v").type == pa.string() and "a" not in pq.read_schema(other).names
        assert len(pq.read_schema(ours).field("assets").type) == 300
        assert list(footer(ours, "stac-geoparquet")["collections"]) == ["c"]
        return pq.read_schema(ours).field("v").type, other

    kind, untouched = check(first + second)
    assert kind == pa.int64()
    first[1]["properties"]["v"] = 0.5
    assert check([first[1]]) == (pa.float64(), untouched)
    assert_equal(back("mirror", "--to stac --sort collection,id"), first + second)
    lines("in.json", first + second)
    assert ok(line)["files_written"] == 0


def test_an_upsert_widens_a_whole_mirror_where_an_append_refuses():
    ok(f"convert {lines('old.json', [item(0, {'v': 1})])} mirror/")
    ok(f"convert {lines('more.json', [item(1, {'v': 2})])} mirror/ --append")
    lines("new.json", [item(2, {"v": "x"})])
    fails("convert new.json mirror/ --append", '"v"', "--upsert")
    ok("convert new.json mirror/ --upsert collection,id")
    assert pq.read_table("mirror")["v"].to_pylist() == ["1", "2", '"x"']


@pytest.mark.parametrize("kind", ["parquet", "arrow", "json"])
def test_a_given_schema_fixes_the_columns_and_spills_nothing(kind):
    known = [item(0, {"n": 1.5, "s": "a", "none": None}), item(1, {"n": 2, "none": None})]
    ok(f"convert {lines('known.json', known)} schema.parquet")
    ok("convert schema.parquet schema.arrow")
    write("schema.json", run("inspect --schema schema.parquet").stdout)
    round_trip(
        [item(number, {"n": 1, "none": None}) for number in range(20_000)],
        f"--schema schema.{kind} --memory 64MB --temp-dir nowhere",
    )
    assert pq.read_schema("out.parquet").types == pq.read_schema("schema.parquet").types
    lines("in.json", [item(2), item(3, assets={"data": {"href": "h", "size": 5}}), item(4, {"n": "many"})])
    fails(f"convert in.json bad.parquet --schema schema.{kind}", "line 2", '"item-3"', '"assets.data.size"')
    summary = converted("in.json", f"--schema schema.{kind} --rejects bad.csv")[1]
    assert (summary["rows_written"], summary["rows_rejected"]) == (1, 2) and "properties.n" in Path(
        "bad.csv"
    ).read_text()


def test_a_given_schema_serves_other_formats_too():
    fields = [{"name": "zip", "type": "text"}, {"name": "n", "type": "Int8"}, {"name": "absent", "type": "double"}]
    write("schema.json", json.dumps({"marquet_schema": 1, "fields": fields}))
    pq.write_table(pa.table({"n": [7], "zip": ["1"]}), "in.parquet")
    for source in [write("in.csv", "n,zip\n7,1\n"), lines("in.json", [{"n": 7, "zip": "1"}]), "in.parquet"]:
        table = converted(source, "--schema schema.json")[0]
        assert table.to_pylist() == [{"zip": "1", "n": 7, "absent": None}] and table.schema.field("n").type == pa.int8()
    write("more.csv", "n,other\n1,2\n")
    fails("convert more.csv bad.parquet --schema schema.json", '"other"', "--schema")
    fails(f"convert {lines('big.json', [{'n': 1}, {'n': 300}])} bad.parquet --schema schema.json", "line 2", '"n"')


def extension(url):
    fields = {"$ref": "#/definitions/fields"}
    of_items = {
        "properties": {
            "type": {"const": "Feature"},
            "properties": {"allOf": [fields]},
            "assets": {"additionalProperties": fields},
        }
    }
    of_collections = {"allOf": [{"properties": {"type": {"const": "Collection"}, "id": {"type": "integer"}}}]}
    types = {
        "x:cover": {"type": "number"},
        "x:code": {"type": ["integer", "null"]},
        "x:nodata": {"oneOf": [{"type": "number"}, {"type": "string"}]},
    }
    types |= {"x:shape": {"type": "array", "items": {"type": "number"}}, "x:tree": fields}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$id": f"{url}#",
        "oneOf": [of_items, of_collections],
        "definitions": {"fields": {"type": "object", "properties": types}},
    }


@pytest.mark.parametrize("flags", ["--schema schemas/any.json", "--schema stac --schema-dir schemas"])
def test_json_schemas_make_separate_runs_agree(flags):
    url, schemas = "https://extensions.invalid/x/v1.0.0/schema.json", []
    write("schemas/any.json", json.dumps(extension(url)))
    for cover, code, nodata, shape in [(0, None, 0, []), (0.5, 7, "nan", [1.5])]:
        properties = {"x:cover": cover, "x:code": code, "x:nodata": nodata, "other": 1}
        round_trip([item(0, properties, stac_extensions=[url], assets={"a": {"href": "h", "x:shape": shape}})], flags)
        schemas.append(pq.read_schema("out.parquet").types)
    assert schemas[0] == schemas[1]
    lines("in.json", [item(0, {"x:cover": "high"}, stac_extensions=[url])])
    fails(f"convert in.json bad.parquet {flags}", '"item-0"', "x:cover", "number")


def test_items_without_assets_keep_the_key_beside_others_and_a_box_stays_whole():
    records = [item(0), item(1, collection="d", assets={})]
    ok(f"convert {lines('in.json', records)} out/ --partition-by collection")
    assert_equal(back("out"), records)
    fails("convert in.json bad.ndjson --exclude-columns bbox.xmin", "corners")


def test_a_time_without_a_zone_makes_text_with_a_warning():
    source = lines("in.ndjson", [item(0), item(1, {"datetime": "2024-01-01T00:00:00"})])
    table, summary = converted(source)
    assert table["datetime"].type == pa.string() and notes(summary)["time_as_text"]["warning"]
    assert ok("inspect out.parquet")["geometry"][0]["covering"] == covering("out.parquet") == "bbox"
    fails(f"convert {source} other.parquet --type datetime=timestamptz", "item-1")
