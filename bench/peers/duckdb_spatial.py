"""DuckDB 1.5, the latest whose extensions are packaged. They are loaded before the clock starts."""

import json
import os

import duckdb
import duckdb_extensions
import pyarrow.parquet as pq

CORNERS = ", ".join(f"{side}: ST_{side}(geometry)::float" for side in ["xmin", "ymin", "xmax", "ymax"])
COVERING = f"{{{CORNERS}}} as bbox"

database = duckdb.connect()
for extension in ["httpfs", "spatial"]:
    duckdb_extensions.import_extension(extension)
    database.load_extension(extension)


def extract(url: str, output: str, box: list[float], columns: list[str]) -> None:
    west, south, east, north = box
    endpoint = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")
    keys = f"key_id '{os.environ['AWS_ACCESS_KEY_ID']}', secret '{os.environ['AWS_SECRET_ACCESS_KEY']}'"
    database.execute(f"create secret (type s3, {keys}, endpoint '{endpoint}', url_style 'path', use_ssl false)")
    # It makes one request at a time on each thread, so its documentation advises more threads than cores.
    database.execute("set threads = 48")
    near = f"bbox.xmin <= {east} and bbox.xmax >= {west} and bbox.ymin <= {north} and bbox.ymax >= {south}"
    exact = f"ST_Intersects(geometry, ST_MakeEnvelope({west}, {south}, {east}, {north}))"
    query = f"select {', '.join(columns)}, geometry, bbox from '{url}*.parquet' where {near} and {exact}"
    database.execute(f"copy ({query}) to '{output}' (compression zstd)")


def sort(source: str, output: str, reprojects: bool) -> None:
    """The curve's extent is taken from the footer, which spares it a pass over the data."""
    key = json.loads(pq.read_metadata(source).metadata[b"geo"])
    extent, shape = "ST_MakeEnvelope({}, {}, {}, {})".format(*key["columns"]["geometry"]["bbox"]), "geometry"
    if reprojects:
        extent, shape = (f"ST_Transform({each}, 'EPSG:32610', 'EPSG:4326', true)" for each in (extent, shape))
    rows = f"(select * replace ({shape} as geometry) from '{source}')"
    query = f"select *, {COVERING} from {rows} order by ST_Hilbert(geometry, ST_Extent({extent}))"
    database.execute(f"copy ({query}) to '{output}' (compression zstd, compression_level 1)")


def copy_with_covering(rows: str, output: str) -> None:
    database.execute(f"copy (select *, {COVERING} from {rows}) to '{output}' (compression zstd, compression_level 1)")


def convert(source: str, output: str) -> None:
    copy_with_covering(f"(select * rename (geom as geometry) from ST_Read('{source}'))", output)


def export(source: str, output: str) -> None:
    """It writes WKT itself, and GeoJSON through GDAL."""
    options = "(format gdal, driver 'GeoJSON')" if output.endswith(".geojson") else ""
    database.execute(f"copy (select * exclude (bbox) from '{source}') to '{output}' {options}")


def from_wkt(source: str, output: str) -> None:
    copy_with_covering(f"(select * replace (ST_GeomFromText(geometry) as geometry) from '{source}')", output)


def check_deep(source: str, _: str) -> None:
    """The types and the extent of the geometries, and whether each lies within its covering."""
    holds = " and ".join(
        f"bbox.{side} {sign} ST_{side}(geometry)"
        for side, sign in [("xmin", "<="), ("ymin", "<="), ("xmax", ">="), ("ymax", ">=")]
    )
    facts = f"list(distinct ST_GeometryType(geometry)), ST_Extent_Agg(geometry), bool_and({holds})"
    assert database.execute(f"select {facts} from '{source}'").fetchall()[0][2]
