"""Seeded tables for the tests."""

from decimal import Decimal
from random import Random

import geopandas as gpd
import numpy as np
import pyarrow as pa
import shapely


def of_every_type(rows, seed):
    """Columns that call for each encoding, with few, many and only nulls."""
    random = np.random.default_rng(seed)
    counter = np.arange(rows)
    noise = random.integers(-(2**63), 2**63 - 1, rows, endpoint=True)
    words = np.array(["", "a", "a\0", "é" * 40, "\U0010ffff" * 20, "z" * 15, "z" * 16, "z" * 100])
    text = [f"{value:x}" * (1 + value % 7) for value in noise.tolist()]
    columns = {
        "sorted": pa.array(np.cumsum(random.integers(0, 9, rows))),
        "noise": pa.array(noise),
        "outliers": pa.array(np.where(random.random(rows) < 0.001, noise, counter)),
        "outliers32": pa.array(np.where(random.random(rows) < 0.001, noise >> 32, counter).astype("int32")),
        "few": pa.array(random.choice(noise[:5], rows)),
        "runs": pa.array(noise[counter // 1000]),
        "few_then_many": pa.array(np.where(counter < 21_000, noise % 3, noise) / 7),
        "constant": pa.array(np.full(rows, 7)),
        "double": pa.array(random.normal(size=rows)),
        "special": pa.array(random.choice([0.0, -0.0, np.inf, -np.inf, 1.5], rows)),
        "single": pa.array(random.normal(size=rows).astype("float32")),
        "flag": pa.array(random.random(rows) < 0.3),
        "word": pa.array(random.choice(words, rows).tolist()),
        "text": pa.array(text),
        "words_then_text": pa.array(["a"] * min(rows, 21_000) + text[21_000:]),
        "large": pa.array(text, pa.large_string()),
        "bytes": pa.array([value.to_bytes(8, signed=True)[: value % 9] for value in noise.tolist()]),
        "day": pa.array((noise % 30_000).astype("int32"), pa.date32()),
        "instant": pa.array(counter * 1000, pa.timestamp("ns", "Europe/Oslo")),
        "clock": pa.array(counter, pa.time64("us")),
        "money": pa.array([Decimal(int(value)) / 100 for value in noise % 10**6], pa.decimal128(12, 2)),
        "wide": pa.array([Decimal(int(value)) / 1000 for value in noise], pa.decimal128(24, 3)),
        "price": pa.array([Decimal(int(value)) / 100 for value in noise >> 40], pa.decimal128(9, 2)),
        "list": pa.array([[{"x": float(index), "s": None}] * (index % 3) for index in range(rows)]),
        "map": pa.array([[("k", index)] for index in range(rows)], pa.map_(pa.string(), pa.int64())),
    }
    columns |= {name: pa.array(noise.astype(name)) for name in ["int8", "uint8", "int16", "uint16", "uint32", "uint64"]}
    columns |= {f"width{width}": pa.array(noise >> (64 - width)) for width in [3, 11, 20, 40, 58]}
    keep = {"": 1.0, "_sparse": 0.02, "_gappy": 0.9, "_null": 0.0}
    masks = {suffix: pa.array(counter, mask=random.random(rows) >= share) for suffix, share in keep.items()}
    return pa.table(
        {name + suffix: values.take(mask) for name, values in columns.items() for suffix, mask in masks.items()}
    )


def nested(rows, seed):
    """Columns of random nesting, with nulls and empty lists at each level that may have them."""
    draw = Random(seed)
    leaves = [
        (pa.int64(), lambda: draw.randrange(1 << draw.choice([3, 60]))),
        (pa.int8(), lambda: draw.randrange(100)),
        (pa.uint64(), lambda: draw.getrandbits(64)),
        (pa.decimal128(12, 2), lambda: Decimal(draw.randrange(-999, 999)) / 100),
        (pa.list_(pa.float32(), 2), lambda: [0.5, draw.randrange(9)]),
        (pa.float64(), draw.random),
        (pa.bool_(), lambda: draw.random() < 0.5),
        (pa.string(), lambda: draw.choice(["", "a", "é" * 40])),
        (pa.large_string(), lambda: f"{draw.getrandbits(40):x}"),
    ]

    def field(name, depth):
        kind, null_share = draw.choice(["struct", "list", "large", "map"]), draw.choice([None, 0, 0.3, 0.3, 0.999])
        children = [field(f"f{index}", depth - 1) for index in range(draw.randint(1, 3) * (depth > 0))]
        leaf, scalar = draw.choice(leaves)
        types = {
            "struct": lambda: pa.struct([child for child, _ in children]),
            "list": lambda: pa.list_(children[0][0]),
            "large": lambda: pa.large_list(children[0][0]),
            "map": lambda: pa.map_(pa.string(), children[0][0]),
        }

        def value():
            if draw.random() < (null_share or 0):
                return None
            if kind == "struct" or not children:
                return {child.name: make() for child, make in children} or scalar()
            items = [children[0][1]() for _ in range(draw.randrange(4))]
            return [(f"k{index}", item) for index, item in enumerate(items)] if kind == "map" else items

        return pa.field(name, types[kind]() if children else leaf, null_share is not None), value

    fields = [field(f"c{index}", 1 + index % 3) for index in range(12)]
    return pa.table([[make() for _ in range(rows)] for _, make in fields], pa.schema([own for own, _ in fields]))


def shapes(rows, seed, crs=4326):
    """Every kind of geometry on a coarse grid, so that many touch a query's edge exactly. Sorted west to east."""
    random = np.random.default_rng(seed)

    def shape(x):
        centre = np.array([x, random.integers(-20, 20)])
        points = centre + random.integers(-3, 4, (4, 2))
        ring = shapely.box(*(centre - 4), *(centre + 4)).difference(shapely.box(*(centre - 3), *(centre + 3)))
        hull = shapely.MultiPoint(points).convex_hull
        kinds = [shapely.Point(centre), shapely.LineString(points), hull, ring, shapely.MultiPoint(points)]
        kinds += [shapely.GeometryCollection([shapely.Point(centre + 5), hull]), shapely.Point(*centre, 9)]
        kinds += [shapely.MultiPolygon([ring, shapely.box(*(centre + 5), *(centre + 6))]), shapely.Polygon(), None]
        return kinds[random.integers(len(kinds))]

    geometry = [shape(x) for x in np.sort(random.integers(-170, 170, rows))]
    return gpd.GeoDataFrame({"id": range(rows), "name": [f"n{row}" for row in range(rows)]}, geometry=geometry, crs=crs)
