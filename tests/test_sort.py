import json
import resource
import signal
from pathlib import Path

import duckdb
import geopandas as gpd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

from bench.agreement import share_read
from bench.makers import shapes
from tests import tables
from tests.command import column, converted, fails, geo, notes, ok, write


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    path = tmp_path_factory.mktemp("sort") / "mixed.parquet"
    table = tables.of_every_type(12_000, 1)
    pq.write_table(table.append_column("row", pa.arange(0, len(table))), path, row_group_size=1000)
    return path


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    path = tmp_path_factory.mktemp("sort") / "large.parquet"
    shapes.layer(str(path), "footprints", 300_000)
    return path


@pytest.mark.parametrize(
    "order",
    [
        "noise",
        "few desc",
        "word_gappy, flag_gappy desc",
        "special_gappy desc, text",
        "day_sparse nulls first, money desc",
        "instant desc",
        "bytes, uint64",
        "length(text) desc, width3",
        "constant_null",
    ],
)
def test_the_order_is_stable_with_nulls_last(mixed, order):
    expected = [row for (row,) in duckdb.sql(f"select row from '{mixed}' order by {order}, row").fetchall()]
    assert converted(mixed, f"--sort '{order}'")[0].equals(pq.read_table(mixed).take(expected))


def test_nan_sorts_after_numbers_and_keys_need_not_be_kept():
    pq.write_table(pa.table({"x": [None, np.nan, 0.0, -np.nan, -0.0, np.inf, -1.0], "id": range(7)}), "in.parquet")
    assert converted("in.parquet", "--sort x --columns id")[0].to_pydict() == {"id": [6, 2, 4, 5, 1, 3, 0]}


@pytest.mark.parametrize("order", ["hilbert", "'kind, levels desc'", "'kind, hilbert'", "'height desc' --limit 70000"])
def test_a_sort_that_spills_gives_the_same_rows_and_leaves_nothing(large, order):
    Path("scratch").mkdir()
    roomy, summary = converted(large, f"--sort {order}")
    assert "spilled" not in notes(summary)
    tight, summary = converted(large, f"--sort {order} --memory 80MB --temp-dir scratch")
    assert "spilled" in notes(summary)
    assert tight.equals(roomy)
    assert not list(Path("scratch").iterdir())


def test_more_runs_than_one_merge_takes():
    keys = np.random.default_rng(0).integers(0, 1000, 800_000)
    pq.write_table(pa.table({"key": keys, "row": range(len(keys))}), "in.parquet")
    wide = """--add "padding=lpad(row::VARCHAR, 200, '.')" --add 'a=padding' --add 'b=padding'"""
    table, _ = converted("in.parquet", f"{wide} --sort key --memory 64MB")
    assert np.array_equal(table["row"], np.argsort(keys, kind="stable"))


def test_a_limit_comes_after_a_sort_by_columns_and_before_a_hilbert_sort(large):
    ids = pq.read_table(large)["id"].to_pylist()
    assert column(large, "id", "--sort 'id desc' --limit 3") == sorted(ids)[:-4:-1]
    assert sorted(column(large, "id", "--sort hilbert --limit 1000")) == sorted(ids[:1000])


def test_a_type_that_widens_late_sorts_as_its_final_type():
    write("in.csv", "a\n" + "10\n9\n" * 1_500_000 + "x\n")
    assert column("in.csv", "a", "--sort a") == ["10"] * 1_500_000 + ["9"] * 1_500_000 + ["x"]


def test_null_and_empty_geometries_come_last_in_input_order():
    frame = tables.shapes(2000, 2).sample(frac=1, random_state=0)
    frame.to_parquet("in.parquet", index=False)
    nowhere = frame.id[shapely.is_missing(frame.geometry) | frame.is_empty].tolist()
    assert column("in.parquet", "id", "--sort hilbert")[-len(nowhere) :] == nowhere


def test_hilbert_order_steps_between_neighbours_without_a_known_extent():
    cells = [(-180 + 360 * (x + 0.5) / 32, -90 + 180 * (y + 0.5) / 16) for x in range(32) for y in range(16)]
    write("in.csv", "x,y\n" + "".join(f"{x},{y}\n" for x, y in cells))
    ok("convert in.csv out.parquet --xy x,y --sort hilbert")
    steps = np.hypot(*np.diff(gpd.read_parquet("out.parquet").get_coordinates().to_numpy(), axis=0).T)
    assert len(steps) == 511 and steps.mean() < 1.2 * 11.25


def test_hilbert_order_prunes_as_well_as_that_of_geopandas(large):
    ok(f"convert {large} ours.parquet --sort hilbert")
    frame = gpd.read_parquet(large)
    frame.iloc[frame.hilbert_distance().argsort()].to_parquet("theirs.parquet")
    assert share_read("ours.parquet") < 1.05 * share_read("theirs.parquet") < share_read(large) / 10


def test_metadata_z_m_and_a_second_geometry_survive():
    text = ["POINT ZM (9 9 1 2)", "LINESTRING M (0 0 5, 1 1 6)", "POINT Z (5 5 3)"]
    first, second = (shapely.to_wkb(shapely.from_wkt(wkt), flavor="iso") for wkt in (text, ["POINT (1 2)"] * 3))
    described = {"encoding": "WKB", "geometry_types": []}
    columns = {"geometry": described | {"epoch": 2021.47}, "centre": described | {"crs": None}}
    keys = {"geo": json.dumps({"version": "1.1.0", "primary_column": "geometry", "columns": columns}), "owner": "grid"}
    source = pa.table({"id": [2, 0, 1], "geometry": first, "centre": second}, metadata=keys)
    pq.write_table(source, "in.parquet")
    for order in ["hilbert", "id"]:
        table, _ = converted("in.parquet", f"--sort {order}")
        assert table.select(source.column_names).sort_by("id").to_pydict() == source.sort_by("id").to_pydict()
        written = geo("out.parquet")["columns"]
        assert (written["geometry"]["epoch"], written["centre"]["crs"]) == (2021.47, None)
        assert pq.read_metadata("out.parquet").metadata[b"owner"] == b"grid"


def test_a_full_temporary_disk_says_how_much_is_needed_and_keeps_the_old_output(large):
    def small_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000_000, 20_000_000))

    write("out.parquet", "old")
    line = f"prepare {large} out.parquet --overwrite --memory 80MB"
    message = fails(line, "MB of temporary space", "--temp-dir", preexec_fn=small_files)
    assert Path("out.parquet").read_text() == "old"
    used = float(notes(ok(line))["spilled"]["message"].split("took ")[1].split()[0])
    assert used <= float(message.split("about ")[1].split()[0]) < 2 * used


def test_bad_orders_are_named():
    write("in.csv", "name\na\n")
    fails("convert in.csv out.parquet --sort nme", 'Did you mean "name"')
    fails("convert in.csv out.parquet --sort hilbert", "no geometry", "--xy")
