import json
import shlex

import geopandas as gpd
import numpy as np
import pyarrow.parquet as pq
import pytest
import shapely

from tests.command import geo, notes, ok, run, write


@pytest.fixture
def points():
    x = np.linspace(-120, -70, 40_000)
    return gpd.GeoDataFrame({"id": range(len(x))}, geometry=shapely.points(x, 40 + np.sin(x * 1e5)), crs=4326)


def codes(line, passes):
    result = run(f"check {line} --json")
    verdict = json.loads(result.stdout)
    assert (verdict["passed"], result.returncode) == (passes, int(not passes))
    assert all(finding["fix"] for finding in verdict["findings"])
    return [finding["code"] for finding in verdict["findings"]]


def test_inspect_describes_a_dataset_from_its_footers(points, bucket, relay):
    for key, part in enumerate([points[:20_000], points[20_000:]]):
        part.to_parquet("part.parquet", row_group_size=5000, write_covering_bbox=True)
        with open("part.parquet", "rb") as file:
            bucket.put(f"data/k={key}/part.parquet", file.read())
    report = ok(f"inspect {bucket.url}/data/")
    (geometry,), layout = report["geometry"], report["layout"]
    assert relay.bytes_sent < report["bytes"] / 20
    assert (report["files"], report["rows"], layout["row_groups"], layout["row_group_rows"]) == (
        2,
        40_000,
        8,
        [5000] * 3,
    )
    assert [(column["name"], column["is_key"]) for column in report["columns"]] == [
        ("id", False),
        ("geometry", False),
        ("bbox", False),
        ("k", True),
    ]
    assert (geometry["crs"], geometry["extent"], geometry["covering"]) == (
        "EPSG:4326",
        list(points.total_bounds),
        "bbox",
    )
    assert (layout["versions"], layout["compression"]) == (["1.1.0"], ["snappy"])
    assert layout["spatial_order"] == {"overlap_ratio": 0, "skipped_share": 7 / 8, "is_sorted": True}


def test_head_shows_rows_of_any_format_and_no_control_characters():
    write("in.csv", 'name,x,y\n"a\x1b[2J",1,2\nb,3,4\n')
    assert ok("inspect in.csv --head 1 --xy x,y")["head"] == [
        {"name": "a\x1b[2J", "x": 1, "y": 2, "geometry": "POINT (1 2)"}
    ]
    shown = run("inspect - --head 5", run("convert in.csv - --to parquet --xy x,y").stdout).stdout
    assert b"POINT (3 4)" in shown and b"\x1b" not in shown


def test_a_well_made_file_passes_even_a_strict_deep_check(points):
    points.to_parquet("in.parquet")
    assert notes(ok("convert in.parquet out.parquet --row-group-size 8000")) == {}
    assert codes("out.parquet --strict --deep", passes=True) == []


def test_order_and_statistics(points):
    points.to_parquet("bare.parquet", row_group_size=8000)
    points.sample(frac=1, random_state=0).to_parquet("shuffled.parquet", row_group_size=8000, write_covering_bbox=True)
    assert codes("bare.parquet", passes=False) == ["no_spatial_statistics"]
    assert codes("shuffled.parquet", passes=False) == ["poor_spatial_order"]
    assert "prepare" in notes(ok("convert shuffled.parquet out.parquet --row-group-size 8000"))["unsorted"]["message"]


def test_warnings_fail_only_a_strict_check_and_their_fix_works(points):
    points.to_parquet("it's.parquet", compression=None, row_group_size=100, write_covering_bbox=True)
    assert codes('"it\'s.parquet"', passes=True) == ["uncompressed", "small_row_groups"]
    assert codes('"it\'s.parquet" --strict', passes=False)
    fix = shlex.split(ok('check "it\'s.parquet"')["findings"][0]["fix"].replace("OUTPUT", "out.parquet"))
    ok(shlex.join(fix[1:]))
    assert codes("out.parquet --strict", passes=True) == []


def test_crs_findings(points):
    points.set_crs(None, allow_override=True).to_parquet("unknown.parquet")
    points.to_crs(32610).to_parquet("utm.parquet")
    points[:100].to_crs(32610).to_parquet("zone.parquet")
    points.to_crs(3857).set_crs(4326, allow_override=True).to_parquet("metres.parquet")
    assert codes("unknown.parquet", passes=False) == ["crs_unknown"]
    assert codes("metres.parquet", passes=False) == ["not_lon_lat"]
    assert codes("zone.parquet", passes=True) == ["crs_unusual"]
    assert codes("utm.parquet", passes=True) == ["outside_crs_area", "crs_unusual"]
    assert "files_disagree" in codes("zone.parquet metres.parquet", passes=False)


def test_only_a_deep_check_sees_false_declarations(points):
    points.to_parquet("in.parquet", write_covering_bbox=True)
    table, key = pq.read_table("in.parquet"), geo("in.parquet")
    key["columns"]["geometry"] |= {"geometry_types": ["Polygon"], "bbox": [-120, 39, -80, 41]}
    table = table.set_column(2, "bbox", table["bbox"][::-1])
    pq.write_table(table.replace_schema_metadata({"geo": json.dumps(key)}), "in.parquet")
    assert codes("in.parquet", passes=True) == []
    assert codes("in.parquet --deep", passes=False) == ["bbox_mismatch", "covering_mismatch", "geometry_type_mismatch"]


def test_gates_and_other_files(points):
    points.to_parquet("in.parquet")
    gates = "--require-columns id,name --expect-crs 3857 --min-rows 50000"
    assert codes(f"in.parquet {gates}", passes=False) == ["missing_column", "unexpected_crs", "too_few_rows"]
    assert codes(write("in.csv", "a\n1\n"), passes=False) == ["not_parquet"]
    assert codes(write("cut.parquet", "PAR1"), passes=False) == ["unreadable"]
