"""Every kind of Parquet output, of the same features."""

import json
import subprocess
from pathlib import Path
from typing import Any

from bench.harness import MARQUET

ROWS = 3000
CODECS = ["snappy", "gzip", "lz4", "brotli", "none"]
# The command, the source and the flags for each output.
KINDS = {
    "usual.parquet": "convert features.geojsonl",
    "text.parquet": "convert features.csv",
    "prepared.parquet": "prepare features.geojsonl --row-group-size 500",
    "1.0.parquet": "convert features.geojsonl --geoparquet-version 1.0",
    "2.0.parquet": "convert features.geojsonl --geoparquet-version 2.0",
    "stac.parquet": "convert items.ndjson",
    "collections/": "convert items.ndjson --partition-by collection",
    "hive/": "convert features.geojsonl --partition-by kind --sort height",
    "files/": "convert features.geojsonl --file-size-mb 0.02",
    **{f"{codec}.parquet": f"convert features.geojsonl --compression {codec}" for codec in CODECS},
}


def feature(row: int) -> dict[str, Any]:
    properties = {
        "row": row,
        "name": f"Peña {row * 7919 % 2000}" if row % 9 else None,
        "kind": f"k{row % 3}",
        "height": row / 7,
        "is_new": row % 5 == 0,
        "tags": ["a", "b"][: row % 3],
        "owner": {"code": row % 11, "since": None},
    }
    geometry = {"type": "LineString", "coordinates": [[row / 100, row % 80], [row / 100 + 0.5, row % 80 + 1]]}
    return {"type": "Feature", "properties": properties, "geometry": geometry}


def item(row: int) -> dict[str, Any]:
    own = feature(row)
    start, end = own["geometry"]["coordinates"]
    own["properties"]["datetime"] = "2025-01-02T03:04:05Z"
    members = {"stac_version": "1.1.0", "id": f"item-{row}", "collection": f"c{row % 2}", "bbox": start + end}
    return own | members | {"links": [], "assets": {"data": {"href": f"https://example.com/{row}.tif"}}}


def make(path: str) -> None:
    Path(path).mkdir(exist_ok=True)
    for name, record in [("features.geojsonl", feature), ("items.ndjson", item)]:
        Path(path, name).write_text("".join(json.dumps(record(row)) + "\n" for row in range(ROWS)))
    for name, line in {"features.csv": "convert features.geojsonl", **KINDS}.items():
        command, source, *flags = line.split()
        subprocess.run([MARQUET, command, source, name, *flags, "--quiet"], cwd=path, check=True)
