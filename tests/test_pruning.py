"""A pruned read equals a brute-force scan, and moves less."""

import json
import os
import shlex
from datetime import date, timedelta

import duckdb
import geopandas as gpd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

from tests import tables
from tests.command import column, converted, fails, geo, notes, ok, write

ROWS = 2400


def frame_of(seed):
    frame, random = tables.shapes(ROWS, seed), np.random.default_rng(seed)
    drift = frame.id + random.integers(-40, 40, ROWS)
    frame["x"] = np.where(random.random(ROWS) < 0.01, np.nan, drift / 10)
    frame["n"] = drift.astype("Int32").mask((frame.id // 100 % 5 == 0) | (random.random(ROWS) < 0.05))
    frame["s"] = [f"{'é' * 70 * (row // 600 % 2)}{value:05}" for row, value in enumerate(drift.clip(0))]
    frame["d"] = [date(2020, 1, 1) + timedelta(int(value)) for value in drift]
    frame["flag"] = frame.id // 300 % 2 == 0
    frame["info"] = [None if row % 11 == 0 else {"v": int(value)} for row, value in enumerate(drift)]
    return frame


def as_table(frame, **options):
    """With NaN kept as NaN, which pandas would turn into null."""
    frame.to_parquet("whole.parquet", **options)
    table = pq.read_table("whole.parquet")
    return table.set_column(table.column_names.index("x"), "x", pa.array(frame.x.to_numpy()))


def save(layout, frame, random):
    """Writes three files under `data/k=…`, each in the same layout."""
    table = as_table(frame, write_covering_bbox=layout != "no covering")
    for key in range(3):
        os.makedirs(f"data/k={key}")
        part, path, rows = (
            table[key * 800 : (key + 1) * 800],
            f"data/k={key}/part.parquet",
            int(random.integers(60, 500)),
        )
        if layout.startswith("marquet"):
            pq.write_table(part, "part.parquet")
            ok(f"convert part.parquet {path} --row-group-size {rows} --geoparquet-version {layout[-3:]}")
        elif layout == "duckdb":
            pq.write_table(part.drop_columns("bbox"), "part.parquet")
            duckdb.sql(f"copy (from 'part.parquet') to '{path}' (geoparquet_version 'V2')")
        else:
            pq.write_table(
                part,
                path,
                row_group_size=rows,
                write_page_index=True,
                data_page_size=200,
                write_batch_size=int(random.integers(5, 40)),
                use_dictionary=["n", "s"],
            )
    return table.append_column("k", pa.array(np.arange(ROWS) // 800))


def condition(random, depth=0):
    if depth < 2 and random.random() < 0.6:
        left, right = condition(random, depth + 1), condition(random, depth + 1)
        return random.choice([f"({left} AND {right})", f"({left} OR {right})", f"NOT ({left} OR {right})"])
    value, compare = int(random.integers(ROWS)), random.choice(["=", "<>", "<", "<=", ">", ">="])
    simple = [
        f"x {compare} {value / 10}",
        f"n {compare} {value}",
        f"{value}.5 {compare} n",
        f"info.v {compare} {value}",
    ]
    simple += [
        f"s {compare} '{'é' * 70 * (value % 2)}{value:05}'",
        f"d {compare} '{date(2020, 1, 1) + timedelta(value)}'",
    ]
    simple += [
        f"year(d) {compare} {2020 + value % 7}",
        f"k {compare} {value % 3}",
        f"n {compare} id",
        "flag",
        "n IS NULL",
    ]
    simple += [f"x BETWEEN {value / 10} AND {value / 10 + 9}", f"n IN ({value}, {value // 2})", "info.v IS NOT NULL"]
    return random.choice(simple)


def area(random):
    """Flags, and the shape that they select."""
    x, y = int(random.integers(-175, 150)), int(random.integers(-20, 15))
    box = (x, y, x + int(random.integers(1, 30)), y + int(random.integers(1, 9)))
    points = np.array([x, y]) + random.integers(0, 14, (5, 2))
    ring = shapely.Point(x, y).buffer(12, quad_segs=2).difference(shapely.Point(x, y).buffer(8, quad_segs=2))
    shape = random.choice(
        [shapely.MultiPoint(points), shapely.LineString(points), shapely.MultiPoint(points).convex_hull, ring]
    )
    wrapped = shapely.MultiPolygon([shapely.box(150, y, 180, y + 5), shapely.box(-180, y, -160, y + 5)])
    choices = [
        (f"--bbox {','.join(map(str, box))}", shapely.box(*box)),
        (f"--intersects '{shapely.to_wkt(shape, -1)}'", shape),
    ]
    return [*choices, *choices, (f"--bbox 150,{y},-160,{y + 5}", wrapped), ("", None), ("", None)][random.integers(7)]


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("layout", ["pyarrow", "no covering", "marquet 1.1", "marquet 2.0", "duckdb"])
def test_random_boxes_shapes_and_filters_give_what_shapely_and_duckdb_give(layout, seed):
    frame, random = frame_of(seed), np.random.default_rng([seed, len(layout)])
    database = duckdb.connect()
    database.register("rows", save(layout, frame, random).drop_columns("geometry"))
    database.execute("create table t as from rows")
    rows_read = pages_skipped = rows_written = 0
    for _ in range(40):
        (flags, shape), where = area(random), condition(random) if random.random() < 0.8 else "true"
        expected = [row for (row,) in database.sql(f"select id from t where {where} order by id").fetchall()]
        hits = np.full(ROWS, True) if shape is None else shapely.intersects(frame.geometry.to_numpy(), shape)
        table, summary = converted("data", f"{flags} --where {shlex.quote(where)} --columns id,name --allow-empty")
        assert table.select(["id", "name"]).to_pylist() == [
            {"id": row, "name": f"n{row}"} for row in expected if hits[row]
        ], (flags, where)
        rows_read, rows_written = rows_read + summary["rows_read"], rows_written + table.num_rows
        pages_skipped += summary["pages_skipped"]
    assert 0 < rows_written < rows_read < 0.8 * 40 * ROWS
    assert pages_skipped > 0 or layout not in ("pyarrow", "no covering")


def sorted_points(rows=100_000):
    x = np.linspace(-100, 100, rows)
    return gpd.GeoDataFrame({"id": range(rows), "noise": np.sin(x * 1e6)}, geometry=shapely.points(x, x / 10), crs=4326)


def test_pages_are_ruled_out_within_one_row_group_and_rows_keep_their_numbers():
    sorted_points().to_parquet("points.parquet")
    ok("convert points.parquet in.parquet")
    table, summary = converted("in.parquet", "--bbox 0,-1,1,1")
    assert (table.num_rows, summary["rows_read"], summary["pages_skipped"]) == (500, 20_000, 12)
    assert summary["bytes_read"] < os.path.getsize("in.parquet") / 4
    fails("convert in.parquet x.parquet --where 'id IN (5, 90000)' --add 'v=1 // (id - 90000)'", "row 90001")


@pytest.mark.parametrize("options", [{"geometry_encoding": "geoarrow"}, {"write_covering_bbox": True}])
@pytest.mark.parametrize("flags", ["", "--columns id"])
def test_native_encodings_and_few_columns_prune_as_well(options, flags):
    sorted_points().to_parquet("in.parquet", row_group_size=5000, **options)
    table, summary = converted("in.parquet", f"--bbox 1,-1,2,1 {flags}")
    assert (table.num_rows, summary["row_groups_read"]) == (500, 1)


def test_a_covering_is_found_by_metadata_and_its_children_by_name():
    sorted_points().to_parquet("in.parquet", write_covering_bbox=True)
    table, key, order = pq.read_table("in.parquet"), geo("in.parquet"), ["xmin", "xmax", "ymin", "ymax"]
    corners = pa.StructArray.from_arrays([table["bbox"].combine_chunks().field(name) for name in order], order)
    key["columns"]["geometry"]["covering"]["bbox"] = {name: ["geometry_bbox", name] for name in order}
    table = (
        table.drop_columns("bbox")
        .add_column(0, "geometry_bbox", corners)
        .replace_schema_metadata({"geo": json.dumps(key)})
    )
    pq.write_table(table, "in.parquet", row_group_size=5000)
    table, summary = converted("in.parquet", "--bbox 1,-1,2,1")
    assert (table.num_rows, summary["row_groups_read"], table.column_names[-1]) == (500, 1, "geometry_bbox")
    assert column("in.parquet", "id", "--where 'geometry_bbox.xmin = -100'") == [0]


def test_a_stale_file_bbox_loses_no_rows():
    sorted_points().to_parquet("in.parquet", write_covering_bbox=True)
    key = geo("in.parquet")
    key["columns"]["geometry"]["bbox"] = [50, 5, 60, 6]
    pq.write_table(pq.read_table("in.parquet").replace_schema_metadata({"geo": json.dumps(key)}), "in.parquet")
    assert converted("in.parquet", "--bbox 1,-1,2,1")[0].num_rows == 500


def test_a_part_of_a_struct_fetches_only_its_leaf():
    heavy = [value.hex() for value in np.frombuffer(np.random.default_rng(0).bytes(500_000), "S50")]
    names = pa.array([{"primary": "a", "heavy": text} for text in heavy])
    pq.write_table(pa.table({"names": names, "sources": [[each] for each in names.to_pylist()]}), "in.parquet")
    table, summary = converted("in.parquet", "--columns names.primary,sources.primary")
    assert table.to_pylist() == [{"names": {"primary": "a"}, "sources": [{"primary": "a"}]}] * 10_000
    assert summary["bytes_read"] < os.path.getsize("in.parquet") / 100
    assert converted("in.parquet", "--exclude-columns names.heavy,sources")[0].to_pylist()[0] == {
        "names": {"primary": "a"}
    }


@pytest.mark.parametrize("name", ["shape.parquet", "shape.feather", "shape.csv", "shape.wkt"])
def test_intersects_takes_a_file_of_overlapping_shapes(name):
    frame = tables.shapes(2000, seed=6)
    frame.to_parquet("in.parquet")
    shapes = gpd.GeoDataFrame(
        geometry=[shapely.box(0, 0, 20, 9), shapely.box(5, -5, 15, 5), None, shapely.Point(90, 3)], crs=4326
    )
    shapes.to_parquet("shape.parquet")
    shapes.to_feather("shape.feather")
    shapes.to_wkt().to_csv("shape.csv")
    write("shape.wkt", "\n".join(shapes.geometry.dropna().to_wkt()))
    assert column("in.parquet", "id", f"--intersects {name}") == list(frame.id[frame.intersects(shapes.union_all())])


def test_explain_gives_the_bytes_of_the_run_and_writes_nothing():
    sorted_points().to_parquet("in.parquet", row_group_size=5000, write_covering_bbox=True)
    plan = ok("extract in.parquet out.parquet --bbox 1,-1,2,1 --columns id --explain")
    assert not os.path.exists("out.parquet")
    summary = ok("extract in.parquet out.parquet --bbox 1,-1,2,1 --columns id")
    assert plan["bytes_read"] + plan["bytes_to_read"] == summary["bytes_read"]
    assert (plan["columns_read"], plan["row_groups_read"], notes(plan)) == (["id", "geometry"], 1, {})
