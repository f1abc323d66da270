"""A small file of each format that is read."""

import json
import zipfile
from pathlib import Path

import geopandas
import pyarrow as pa
import pyarrow.parquet as pq
import shapely

from bench.peers import gdal
from tests import documents
from tests.command import ok

SHAPES = [
    "POLYGON ((0 0, 4 0, 4 4, 0 0), (2 1, 3 1, 3 2, 2 1))",
    "MULTIPOLYGON (((5 5, 6 5, 6 6, 5 5)), ((7 7, 8 7, 8 8, 7 7)))",
    None,
]
SOURCES = [
    *["in.csv", "in.tsv.gz", "in.geojson", "items.ndjson", "in.parquet", "in.arrow", "in.arrows"],
    *["in.shp", "in.zip", "in.gpkg", "in.fgb"],
]


def make(folder):
    rows, folder = range(30), Path(folder)
    columns = {
        "id": rows,
        "name": [f'Peña, "{row % 4}"' for row in rows],
        "height": [row / 4 if row % 5 else None for row in rows],
    }
    frame = geopandas.GeoDataFrame(columns, geometry=shapely.from_wkt(SHAPES * 10), crs=4326)
    frame.to_parquet(folder / "plain.parquet", compression=None, row_group_size=10, write_covering_bbox=True)
    for name in ["csv", "tsv.gz", "geojson", "parquet", "arrow", "arrows", "pmtiles"]:
        ok(f"{'tiles --max-zoom 3' if name == 'pmtiles' else 'convert'} {folder}/plain.parquet {folder}/in.{name}")
    for name, options in [
        ("shp", ["-lco", "ENCODING=UTF-8"]),
        ("gpkg", []),
        ("fgb", ["-where", "id % 3 < 2", "-nlt", "GEOMETRY"]),
    ]:
        gdal.run("ogr2ogr", *options, f"{folder}/in.{name}", f"{folder}/plain.parquet")
    with zipfile.ZipFile(folder / "in.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for part in ["shp", "shx", "dbf", "prj", "cpg"]:
            archive.write(folder / f"in.{part}", f"in.{part}")
    documents.lines(
        folder / "items.ndjson", [documents.item(row, {"gsd": [row, {"a": 1.5}][row % 2]}) for row in range(6)]
    )
    ok(f"convert {folder}/items.ndjson {folder}/items.parquet --compression none")
    table = pq.read_table(folder / "plain.parquet", arrow_extensions_enabled=False)
    key = json.loads(table.schema.metadata[b"geo"])
    (folder / "geo.json").write_text(json.dumps(key))
    # Room for any other value, so that the footer keeps its length.
    with pq.ParquetWriter(folder / "geo.parquet", table.schema.remove_metadata(), store_schema=False) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"geo": "@" * 9000})
    nested = pa.table(
        {"list": [[1, None], None, []] * 10, "map": pa.array([[("a", 1.5)]] * 30, pa.map_(pa.string(), pa.float64()))}
    )
    pq.write_table(nested, folder / "nested.parquet", compression=None, data_page_version="2.0", write_page_index=True)
    mixed = shapely.from_wkt(f"GEOMETRYCOLLECTION (POINT (1 2), LINESTRING (0 0, 1 1), {SHAPES[1]})")
    (folder / "shape.wkb").write_bytes(mixed.wkb)
    return folder
