"""Unsorted layers in UTM zone 10N, with six columns and no covering."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import shapely

from bench.makers.words import phrases, skewed, vocabulary

KINDS = ["points", "footprints", "polygons"]
CORNERS = np.array([[300_000.0, 3_900_000.0], [700_000.0, 4_700_000.0]])
MARGIN = 50_000


def outlines(random: np.random.Generator, centres: np.ndarray, most_vertices: int, radius: float) -> np.ndarray:
    """Star-shaped rings, so that all are valid."""
    counts = random.integers(4, most_vertices + 1, len(centres))
    owners = np.repeat(np.arange(len(centres)), counts)
    places = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    angles = 2 * np.pi * (places / counts[owners] + random.random(len(centres))[owners])
    reach = radius * random.uniform(0.7, 1, len(owners))
    vertices = centres[owners] + reach[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return np.asarray(shapely.polygons(shapely.linearrings(vertices.round(3), indices=owners)))


def layer(path: str, kind: str, rows: int) -> None:
    random = np.random.default_rng(6)
    words, towns = vocabulary(random, 20_000), random.uniform(CORNERS[0], CORNERS[1], (400, 2))
    column = {
        "encoding": "WKB",
        "geometry_types": ["Point" if kind == "points" else "Polygon"],
        "crs": pyproj.CRS(32610).to_json_dict(),
        "bbox": [*(CORNERS[0] - MARGIN), *(CORNERS[1] + MARGIN)],
    }
    key = json.dumps({"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}})

    def group(first: int, count: int) -> pa.Table:
        centres = towns[random.integers(0, len(towns), count)] + random.normal(0, 4000, (count, 2))
        size = (8, 12.0) if kind == "footprints" else (1000, 900.0)
        shapes = shapely.points(centres.round(3)) if kind == "points" else outlines(random, centres, *size)
        columns = {
            "id": np.arange(first, first + count),
            "name": phrases(random, words, count, 1, 2).to_arrow().cast(pa.string()),
            "kind": skewed(random, words.head(12), count).to_arrow().cast(pa.string()),
            "height": random.lognormal(2, 0.5, count).round(1),
            "levels": random.integers(1, 9, count, dtype=np.int32),
            "geometry": shapely.to_wkb(shapes),
        }
        return pa.table(columns, metadata={"geo": key})

    step = 2000 if kind == "polygons" else 100_000
    with pq.ParquetWriter(path, group(0, 1).schema, compression="zstd") as writer:
        for first in range(0, rows, step):
            writer.write_table(group(first, min(step, rows - first)))
