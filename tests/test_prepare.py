from pathlib import Path

import geopandas as gpd
import numpy as np
import pyarrow.parquet as pq
import pytest
import shapely

from bench.harness import ROOT
from bench.makers import shapes
from tests import tables
from tests.command import geo, ok


@pytest.mark.parametrize("kind", shapes.KINDS)
def test_the_result_passes_the_strict_check_also_in_place(kind):
    shapes.layer("f.parquet", kind, 1000 if kind == "polygons" else 200_000)
    expected = gpd.read_parquet("f.parquet").to_crs(4326).sort_values("id")
    ok("prepare f.parquet f.parquet --overwrite")
    ok("check f.parquet --strict")
    actual = gpd.read_parquet("f.parquet").sort_values("id")
    assert actual.crs.equals(4326, ignore_axis_order=True)
    assert actual.name.tolist() == expected.name.tolist()
    assert np.abs(actual.get_coordinates().to_numpy() - expected.get_coordinates().to_numpy()).max() < 1e-8
    assert np.allclose(geo("f.parquet")["columns"]["geometry"]["bbox"], actual.total_bounds, rtol=0, atol=1e-12)


def test_from_text_and_to_a_store(bucket):
    ok(f"prepare {ROOT / 'examples/sites.tsv'} {bucket.url}/out.parquet --encoding latin-1 --xy lon,lat")
    ok(f"check {bucket.url}/out.parquet --strict")


def test_an_output_inside_the_input_folder_is_not_read_back():
    Path("in").mkdir()
    tables.shapes(100, 1).to_parquet("in/a.parquet")
    assert [ok("prepare in in/all.parquet --overwrite")["rows_written"] for _ in range(2)] == [100, 100]


def test_no_rows_make_a_valid_file_without_a_box():
    tables.shapes(10, 1, 32610).iloc[:0].to_parquet("in.parquet")
    ok("prepare in.parquet out.parquet")
    assert gpd.read_parquet("out.parquet").empty
    assert "bbox" not in geo("out.parquet")["columns"]["geometry"]


@pytest.mark.parametrize(("megabytes", "rest"), [(8, ""), (8, "--sort hilbert"), (40, "--memory 64MB")])
def test_row_groups_by_size_on_uneven_geometries(megabytes, rest):
    random = np.random.default_rng(0)
    sizes = np.concatenate([random.integers(2, 10, 150_000), random.integers(2, 6000, 1500), np.full(100_000, 3)])
    owners = np.repeat(np.arange(len(sizes)), sizes)
    lines = shapely.linestrings(random.random((len(owners), 2)) + owners[:, None] / 5000, indices=owners)
    gpd.GeoDataFrame(geometry=lines, crs=4326).to_parquet("in.parquet", row_group_size=500)
    ok(f"convert in.parquet out.parquet --row-group-size-mb {megabytes} {rest}")
    footer = pq.read_metadata("out.parquet")
    groups = [footer.row_group(index).to_dict() for index in range(footer.num_row_groups)]
    shares = [sum(chunk["total_compressed_size"] for chunk in group["columns"]) / megabytes / 1e6 for group in groups]
    assert len(shares) > 1 and min(shares[:-1]) > 0.75 and max(shares) < 1.25
    assert sorted(gpd.read_parquet("out.parquet").to_wkb().geometry) == sorted(shapely.to_wkb(lines))
