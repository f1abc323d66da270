"""Tiles as a job: sources, options, properties, limits and the archive."""

import datetime
import json
from decimal import Decimal
from pathlib import Path

import geopandas
import marquet
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from pmtiles.tile import Compression, TileType, zxy_to_tileid
from pmtiles.writer import write as write_archive

from bench.makers import shapes as made
from tests.command import fails, notes, ok, peak_rss, run, write
from tests.maps import Archive, layer, tiled

OSLO = ["POINT(10.75 59.91)", "POINT(10.76 59.92)", "POINT(10.77 59.93)"]


def test_every_kind_of_column_becomes_a_property_or_is_listed():
    values = {
        "day": (datetime.date(2025, 4, 3), "2025-04-03"),
        "instant": (datetime.datetime(2025, 4, 3, 12, tzinfo=datetime.UTC), "2025-04-03T12:00:00Z"),
        "clock": (datetime.time(8, 30), "08:30:00"),
        "price": (Decimal("12.50"), 12.5),
        "precise": (Decimal("0.12345678901234567890123"), "0.12345678901234567890123"),
        "nested": ({"a": [1, None], "b": "é"}, '{"a":[1,null],"b":"é"}'),
        "negative": (-(2**63), -(2**63)),
        "ratio": (0.1, 0.1),
        "flag": (False, False),
        "text": ("<b>" + "x" * 300, "<b>" + "x" * 300),
        "blank": ("", ""),
    }
    columns = {name: [value, None] for name, (value, _) in values.items()}
    columns |= {"large": pa.array([2**64 - 1, None], pa.uint64()), "blob": [b"\0", None]}
    columns |= {"category": pa.array(["a", None]).dictionary_encode()}
    Path("in/state=NO").mkdir(parents=True)
    pq.write_table(
        pa.table(columns | {"geometry": shapely.to_wkb(shapely.from_wkt(OSLO[:2]))}), "in/state=NO/0.parquet"
    )
    archive, summary = tiled("in", "--max-zoom 0")
    expected = {name: shown for name, (_, shown) in values.items()} | {"large": 2**64 - 1, "category": "a"}
    assert [feature.properties for feature in archive.top] == [expected | {"state": "NO"}, {"state": "NO"}]
    fields = archive.metadata["vector_layers"][0]["fields"]
    assert set(fields) == {*expected, "state"} and (fields["price"], fields["flag"]) == ("Number", "Boolean")
    assert '"blob"' in notes(summary)["skipped_columns"]["message"]


def test_mixed_json_values_keep_their_own_types():
    point, values = {"type": "Point", "coordinates": [1, 2]}, [1, "a", 2.5, True, ["x"], "7"]
    features = [{"type": "Feature", "geometry": point, "properties": {"v": value}} for value in values]
    archive, _ = tiled(write("in.geojsonl", "\n".join(map(json.dumps, features))), "--max-zoom 0")
    assert [feature.properties["v"] for feature in archive.top] == [1, "a", 2.5, True, '["x"]', "7"]


def test_layers_ids_columns_and_attribution():
    source = layer(OSLO, **{"My Kind": ["park", None, "shop"], 'the "id"': [7, -1, 9], "name": list("abc")})
    flags = """--layer-by 'my kind' --id 'the "id"' --columns name --layer-name other --attribution '© Us'"""
    archive, summary = tiled(source, f"{flags} --min-zoom 2 --max-zoom 3")
    assert [(one.layer, one.id, one.properties) for one in archive.top] == [
        ("park", 7, {"name": "a"}),
        ("other", 0, {"name": "b"}),
        ("shop", 9, {"name": "c"}),
    ]
    assert [one["id"] for one in archive.metadata["vector_layers"]] == ["other", "park", "shop"]
    assert archive.metadata["attribution"] == "© Us" and set(archive.zooms) == {2, 3}
    assert notes(summary)["without_id"]["count"] == 1
    assert [one.layer for one in tiled(source)[0].zooms[0]] == ["out"] * 3


def test_the_top_zoom_comes_from_the_data():
    random = np.random.default_rng(0)

    def chosen(shapes):
        return ok(f"tiles {layer(shapes)} out.pmtiles --overwrite")["tiles"]["max_zoom"]

    corners = random.uniform(10, 10.1, (200, 2))
    assert chosen(OSLO) == 14
    assert chosen(shapely.box(*corners.T, *(corners + 2e-5).T)) == 16
    assert chosen([shapely.box(-100, -50, 100, 50)]) < 8
    assert chosen(shapely.points(random.uniform(-80, 80, (6000, 2)))) == 10


@pytest.mark.parametrize(
    ("flags", "expected", "code"),
    [
        ("--max-zoom 25", "0 to 24", 2),
        ("--min-zoom 5 --max-zoom 4", "--min-zoom", 2),
        ("--max-tile-size 5", "1KB", 2),
        ("--id name", "whole numbers", 1),
        ("--layer-by nmae", '"name"', 1),
        ("--no-geometry", "geometry", 2),
        ("-d EPSG:32632", "Web Mercator", 2),
        ("--partition-by name", "one file", 2),
        ("--to csv", "--to", 2),
        ("--compression gzip", "only to Parquet", 2),
        ("--bbox 0,0,1,1", "misses all the data", 1),
    ],
)
def test_options_that_cannot_work_are_refused(flags, expected, code):
    fails(f"tiles {layer(OSLO, name=list('abc'))} out.pmtiles {flags}", expected, code=code)


def test_inputs_that_cannot_be_mapped_are_refused():
    metres = shapely.to_wkb([shapely.Point(500_000, 5_500_000)])
    key = {"version": "1.1.0", "primary_column": "g", "columns": {"g": {"encoding": "WKB", "geometry_types": []}}}
    pq.write_table(pa.table({"g": metres}, metadata={"geo": json.dumps(key)}), "metres.parquet")
    fails("tiles metres.parquet out.pmtiles", "cannot be longitude and latitude", "--src-crs")
    assert len(tiled("metres.parquet", "-s EPSG:32632")[0].top) == 1
    fails(f"tiles {layer(OSLO, crs=None)} other.pmtiles", "unknown", "--src-crs")
    fails(f"tiles {write('plain.csv', 'a,b')} other.pmtiles", "no geometry")
    fails(f"tiles {layer(OSLO)} out.mbtiles", ".pmtiles", code=2)
    fails("convert in.parquet other.parquet --max-zoom 3", "only to tiles", code=2)
    fails("convert out.pmtiles back.parquet", "cannot be read as rows", code=2)
    fails(
        f"tiles {layer([shapely.box(0, 0, 90, 60)])} other.pmtiles --max-zoom 22", "1,200,000,000,000 tiles", "zoom 16"
    )
    bow_tie = layer(["POLYGON((-90 -60, 90 60, 90 -60, -90 60, -90 -60))"])
    fails(f"tiles {bow_tie} other.pmtiles --max-zoom 18", "more than a billion tiles", "--max-zoom")
    fails(f"tiles {layer(OSLO[:1] * 1100)} other.pmtiles --layer-by n", "1000 layers")


def test_nothing_to_draw_gives_a_valid_archive_but_replaces_none():
    source = layer([None, "POINT EMPTY"])
    assert "no_features" in notes(ok(f"tiles {source} out.pmtiles")) and not Archive().top
    fails(f"tiles {source} out.pmtiles --overwrite", "--allow-empty")
    fails(f"tiles {layer(OSLO)} out.pmtiles --overwrite --where 'n > 5'", "no rows")


def test_text_that_widens_late_is_tiled_once():
    rows = "".join(f"{row},{row % 90},1\n" for row in range(200_000))
    summary = ok(f"tiles {write('in.csv', f'v,lon,lat{chr(10)}{rows}late,5,5')} out.pmtiles --xy lon,lat --max-zoom 0")
    assert summary["tiles"]["features"] == summary["rows_written"] == 200_001
    assert ok("inspect out.pmtiles")["tiles"]["layers"][0]["fields"]["v"] == "String"


def test_the_archive_is_the_same_in_any_memory_and_stays_within_it():
    made.layer("in.parquet", "footprints", 300_000)
    ok("tiles in.parquet a.pmtiles --max-zoom 12 --layer-by kind --layer-name all")
    flags = "--max-zoom 12 --layer-by kind --layer-name all -q"
    assert peak_rss(f"tiles in.parquet b.pmtiles {flags} --memory 128MB --threads 8") < 128e6
    assert Path("a.pmtiles").read_bytes() == Path("b.pmtiles").read_bytes()
    fails("tiles in.parquet c.pmtiles --max-zoom 0 --memory 128MB", "tile 0/0/0", "--memory", "--max-zoom")


def test_a_regional_map_of_a_remote_dataset_fetches_only_its_region(bucket):
    made.layer("raw.parquet", "points", 100_000)
    stored = ok(f"prepare raw.parquet {bucket.url}/in.parquet --row-group-size 2000")["bytes_written"]
    box = "--bbox -123.3,38,-122.7,38.6"
    summary = ok(f"tiles {bucket.url}/in.parquet {bucket.url}/out.pmtiles {box} --max-zoom 10")
    assert 0 < summary["bytes_read"] < stored / 4
    archive = Archive(write("out.pmtiles", bucket.get("out.pmtiles")))
    inside = geopandas.read_parquet("raw.parquet").to_crs(4326).cx[-123.3:-122.7, 38:38.6]
    assert {feature.properties["id"] for feature in archive.top} == set(inside.id) and len(inside) > 100
    assert ok(f"inspect {bucket.url}/out.pmtiles")["tiles"] == ok("inspect out.pmtiles")["tiles"]


def test_inspect_counts_each_zoom_through_leaf_directories():
    points = shapely.points(np.random.default_rng(1).uniform((-30, -40), (50, 60), (1500, 2)))
    archive, summary = tiled(layer(points), "--max-zoom 10")
    assert archive.header["leaf_directory_length"] > 0 and archive.header["clustered"]
    found = ok("inspect out.pmtiles")["tiles"]
    for zoom, made_zoom in zip(found["zooms"], summary["tiles"]["zooms"], strict=True):
        sizes = [size for tile, size in archive.sizes.items() if tile[0] == zoom["zoom"]]
        assert (zoom["tiles"], zoom["bytes"], zoom["largest_bytes"]) == (len(sizes), sum(sizes), max(sizes))
        assert zoom.items() <= made_zoom.items()
    assert found["bounds"] == pytest.approx(shapely.total_bounds(points), abs=1e-6)
    assert b"Layer out" in run("inspect out.pmtiles").stdout
    whole = Path("out.pmtiles").read_bytes()
    for length in [8, 100, 2000, len(whole) - 1]:
        fails(f"inspect {write('cut.pmtiles', whole[:length])}", "cut short")
    fails(f"inspect {write('bad.pmtiles', whole[:140] + bytes(20) + whole[160:])}", "damaged")


def test_inspect_reads_another_writers_archive():
    with write_archive("theirs.pmtiles") as writer:
        for tile in range(zxy_to_tileid(3, 0, 0)):
            writer.write_tile(tile, b"same")
        writer.finalize({"tile_type": TileType.PNG, "tile_compression": Compression.NONE}, {})
    found = ok("inspect theirs.pmtiles")["tiles"]
    assert found["tile_type"] == "png" and [zoom["tiles"] for zoom in found["zooms"]] == [1, 4, 16]
    fails("view theirs.pmtiles", "png")


def test_python_and_standard_output_give_the_commands_archive():
    ok(f"tiles {layer(OSLO)} out.pmtiles --id n --max-zoom 6 --layer-name places")
    report = marquet.tiles(geopandas.read_parquet("in.parquet"), "py.pmtiles", id="n", max_zoom=6, layer_name="places")
    piped = run("tiles in.parquet - --id n --max-zoom 6 --layer-name places").stdout
    assert Path("py.pmtiles").read_bytes() == Path("out.pmtiles").read_bytes() == piped
    assert report.tiles["features"] == 3 and marquet.inspect("py.pmtiles").tiles["max_zoom"] == 6
    assert ok("tiles in.parquet other.pmtiles --explain --id n")["files_read"] == 1
