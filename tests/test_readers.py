"""Each kind of Parquet output gives the same rows in each of the readers that users have."""

import itertools

import duckdb
import geopandas
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

from bench.makers import outputs
from bench.peers import gdal


def with_gdal(path):
    gdal.run("ogr2ogr", "-f", "Arrow", "-lco", "GEOMETRY_ENCODING=WKB", "gdal.arrow", path)
    return pa.ipc.open_file("gdal.arrow").read_all()


def with_duckdb(path):
    files = f"{path}**/*.parquet" if path.endswith("/") else path
    return duckdb.sql(f"from '{files}'").to_arrow_table()


READERS = {
    "pyarrow": pq.read_table,
    "GeoPandas": lambda path: pa.table(geopandas.read_parquet(path).to_arrow()),
    "DuckDB": with_duckdb,
    "Polars": lambda path: pl.read_parquet(path).to_arrow(),
    "GDAL": with_gdal,
}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    outputs.make(folder := tmp_path_factory.mktemp("outputs"))
    return folder


@pytest.mark.parametrize(
    ("reader", "kind"),
    [pair for pair in itertools.product(READERS, outputs.KINDS) if pair != ("Polars", "2.0.parquet")],
)
def test_every_kind_of_output_in_every_reader(written, reader, kind):
    flat = ["row", "name", "kind", "height", "is_new"]
    rows = READERS[reader](f"{written}/{kind}").select([*flat, "geometry"]).to_pylist()
    found = [{**row, "geometry": shapely.from_wkb(row["geometry"])} for row in rows]
    expected = [
        {key: own["properties"][key] for key in flat} | {"geometry": shapely.geometry.shape(own["geometry"])}
        for own in map(outputs.feature, range(outputs.ROWS))
    ]
    assert sorted(found, key=lambda row: row["row"]) == expected


def test_polars_still_lacks_the_geometry_type_as_the_docs_say(written):
    with pytest.raises(pl.exceptions.ComputeError, match="LogicalType"):
        pl.read_parquet(f"{written}/2.0.parquet")
