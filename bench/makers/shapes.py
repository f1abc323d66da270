"""Unsorted layers in UTM zone 10N, with six columns and no covering."""

import json

import numpy as np
import polars as pl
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


def described(random: np.random.Generator, words: pl.Series, first: int, shapes: np.ndarray) -> pa.Table:
    count = len(shapes)
    column = {
        "encoding": "WKB",
        "geometry_types": [shapes[0].geom_type],
        "crs": pyproj.CRS(32610).to_json_dict(),
        "bbox": [*(CORNERS[0] - MARGIN), *(CORNERS[1] + MARGIN)],
    }
    key = json.dumps({"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}})
    columns = {
        "id": np.arange(first, first + count),
        "name": phrases(random, words, count, 1, 2).to_arrow().cast(pa.string()),
        "kind": skewed(random, words.head(12), count).to_arrow().cast(pa.string()),
        "height": random.lognormal(2, 0.5, count).round(1),
        "levels": random.integers(1, 9, count, dtype=np.int32),
        "geometry": shapely.to_wkb(shapes),
    }
    return pa.table(columns, metadata={"geo": key})


def layer(path: str, kind: str, rows: int) -> None:
    random = np.random.default_rng(6)
    words, towns = vocabulary(random, 20_000), random.uniform(CORNERS[0], CORNERS[1], (400, 2))

    def group(first: int, count: int) -> pa.Table:
        centres = towns[random.integers(0, len(towns), count)] + random.normal(0, 4000, (count, 2))
        size = (8, 12.0) if kind == "footprints" else (1000, 900.0)
        shapes = shapely.points(centres.round(3)) if kind == "points" else outlines(random, centres, *size)
        return described(random, words, first, shapes)

    step = 2000 if kind == "polygons" else 100_000
    with pq.ParquetWriter(path, group(0, 1).schema, compression="zstd") as writer:
        for first in range(0, rows, step):
            writer.write_table(group(first, min(step, rows - first)))


def roads(random: np.random.Generator, rows: int) -> np.ndarray:
    """Winding lines of 4 to 40 steps of 40 m, around towns."""
    towns = random.uniform(CORNERS[0], CORNERS[1], (400, 2))
    starts = towns[random.integers(0, len(towns), rows)] + random.normal(0, 4000, (rows, 2))
    headings = random.uniform(0, 2 * np.pi, (rows, 1)) + random.normal(0, 0.2, (rows, 40)).cumsum(axis=1)
    vertices = starts[:, None] + 40 * np.dstack([np.cos(headings), np.sin(headings)]).cumsum(axis=1)
    is_used = np.arange(40) < random.integers(4, 41, (rows, 1))
    return np.asarray(shapely.linestrings(vertices[is_used].round(3), indices=is_used.nonzero()[0]))


def districts(random: np.random.Generator, rows: int) -> np.ndarray:
    """Neighbours that share wavy borders, with a vertex every 25 m."""
    frame = shapely.box(*CORNERS.ravel())
    cells = shapely.voronoi_polygons(shapely.multipoints(random.uniform(CORNERS[0], CORNERS[1], (rows, 2))))
    borders = shapely.union_all(shapely.boundary(shapely.intersection(shapely.get_parts(cells), frame)), grid_size=1)
    shapes = shapely.get_parts(shapely.polygonize([shapely.segmentize(borders, 25)]))

    def bend(points: np.ndarray) -> np.ndarray:
        for length in [20_000, 5000, 1200, 300]:
            for axis in [0, 1]:
                points[:, axis] += length / 16 * np.sin(2 * np.pi * points[:, 1 - axis] / length)
        return points.round(3)

    return np.asarray(shapely.transform(shapes, bend))


def drawn(path: str, kind: str, rows: int) -> None:
    """A layer of roads or districts."""
    random = np.random.default_rng(8)
    shapes, words = (roads if kind == "roads" else districts)(random, rows), vocabulary(random, 20_000)
    pq.write_table(described(random, words, 0, shapes), path, compression="zstd")
