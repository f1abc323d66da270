"""One suite that every source passes: selection, order, limits, cancellation and errors."""

import gzip
import shutil
import signal
import subprocess
import time
from pathlib import Path

import geopandas
import marquet
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

from bench.makers import shapes as made
from bench.peers import gdal
from tests.command import converted, fails, ok, peak_rss, words, write

ROWS = 150_000
OURS = ["csv", "tsv.gz", "geojsonl", "geojson", "parquet", "arrow", "arrows"]
GDALS = ["shp", "shp.zip", "gpkg", "fgb"]
BOX = (-123.5, 38, -122, 40)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The same footprints in each format."""
    folder = tmp_path_factory.mktemp("sources")
    made.layer(str(folder / "utm.parquet"), "footprints", ROWS)
    geopandas.read_parquet(folder / "utm.parquet").to_crs(4326).to_parquet(
        folder / "truth.parquet", row_group_size=9000
    )
    for extension in OURS:
        flags = "--row-group-size 9000" if extension == "parquet" else ""
        ok(f"convert {folder}/truth.parquet {folder}/in.{extension} {flags}")
    for extension in GDALS:
        options = {"fgb": ["-lco", "SPATIAL_INDEX=NO"], "gpkg": ["-lco", "GEOMETRY_NAME=geometry"]}.get(extension, [])
        gdal.run("ogr2ogr", *options, f"{folder}/in.{extension}", f"{folder}/truth.parquet")
    return folder


@pytest.fixture(scope="module")
def truth(folder):
    return geopandas.read_parquet(folder / "truth.parquet")


@pytest.fixture(params=OURS + GDALS)
def source(request, folder):
    return folder / f"in.{request.param}"


def test_all_rows_come_in_order_in_any_memory(source, truth):
    table, summary = converted(source)
    assert table["id"].to_pylist() == list(range(ROWS)) and table["name"].to_pylist() == list(truth.name)
    assert (shapely.normalize(shapely.from_wkb(table["geometry"])) == shapely.normalize(truth.geometry.values)).all()
    assert summary["rows_read"] == summary["rows_written"] == ROWS and summary["bytes_read"] > 0
    assert peak_rss(f"convert {source} small.parquet --memory 96MB --threads 32 -q") < 96e6
    assert pq.read_table("small.parquet").equals(table)


def test_selection_equals_a_brute_force_scan(source, truth):
    flags = "--bbox {},{},{},{} --where 'LEVELS > 4' --columns Id --sort 'height desc, id'".format(*BOX)
    expected = truth[truth.intersects(shapely.box(*BOX)) & (truth.levels > 4)]
    table, _ = converted(source, flags)
    assert table.column_names == ["id", "geometry", "bbox"]
    assert table["id"].to_pylist() == list(expected.sort_values(["height", "id"], ascending=[False, True]).id)


def test_a_limit_takes_the_first_rows_and_a_scan_can_be_dropped(source):
    assert converted(source, "--limit 3 --no-geometry --columns id")[0].to_pydict() == {"id": [0, 1, 2]}
    reader = pa.RecordBatchReader.from_stream(marquet.scan(source, columns=["id"], batch_size=10))
    assert reader.read_next_batch()["id"].to_pylist() == list(range(10))


def test_a_store_and_a_pipe_give_the_same_rows(source, bucket):
    expected = converted(source, "--exclude-columns name")[0]
    for part in [
        source,
        *[source.with_suffix(suffix) for suffix in [".dbf", ".shx", ".prj"] if source.suffix == ".shp"],
    ]:
        bucket.put(part.name, part.read_bytes())
    assert converted(f"{bucket.url}/{source.name}", "--exclude-columns name")[0].equals(expected)
    if source.suffix != ".shp":
        assert converted("-", "--exclude-columns name", stdin=source.read_bytes())[0].equals(expected)
    assert not list(Path("../temp").iterdir())


def test_an_interrupted_job_leaves_nothing(source):
    with subprocess.Popen(
        words(f"tiles {source} out.pmtiles --max-zoom 20 --threads 1"), stderr=subprocess.PIPE
    ) as job:
        while not list(Path().iterdir()):
            time.sleep(0.002)
        job.send_signal(signal.SIGINT)
        assert job.wait(timeout=10) == 130
    assert not list(Path().iterdir()) and not list(Path("../temp").iterdir())


def test_errors_name_the_file_and_the_cause(source):
    fails(f"convert {source} out.parquet --columns nmae", source.name, 'Did you mean "name"')
    fails(f"convert {source} out.parquet --bbox 10,10,11,11", "misses all the data")
    fails(f"convert missing{''.join(source.suffixes)} out.parquet", "missing", "no such file")
    for part in source.parent.glob("in.*") if source.suffix == ".shp" else []:
        if part.suffix in (".dbf", ".shx"):
            shutil.copy(part, ".")
    whole = source.read_bytes()
    cut = gzip.compress(whole, 1)[:-20] if source.suffix == ".csv" else whole[: len(whole) // 2]
    fails(f"convert {write(source.name, cut)} out.parquet", source.name)
