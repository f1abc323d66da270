"""Made-up STAC items with the shape of Sentinel-2's, and a large FeatureCollection."""

import datetime as dt
import json
import random
from collections.abc import Iterator
from typing import Any

import pyarrow.parquet as pq
import shapely

BANDS = {"B01": 60, "B02": 10, "B03": 10, "B04": 10, "B05": 20, "B06": 20, "B07": 20, "B08": 10, "B8A": 20, "B09": 60}
BANDS |= {"B11": 20, "B12": 20, "AOT": 10, "SCL": 20, "WVP": 10}
COVERS = ["water", "snow_ice", "vegetation", "thin_cirrus", "cloud_shadow", "unclassified", "not_vegetated", "nodata"]
API = "https://stac.example.com/v1"


def band(name: str, folder: str, east: int, north: int) -> dict[str, Any]:
    size = BANDS[name]
    asset = {
        "href": f"{folder}/R{size}m/{name}_{size}m.tif",
        "type": "image/tiff; application=geotiff; profile=cloud-optimized",
        "title": f"Band {name} at {size} m",
        "roles": ["data"],
        "gsd": size,
        "proj:shape": [109_800 // size] * 2,
        "proj:bbox": [float(east), float(north), east + 109_800.0, north + 109_800.0],
        "proj:transform": [float(size), 0.0, float(east), 0.0, -float(size), north + 109_800.0],
    }
    spectrum = {"name": name, "description": f"Band {name}", "center_wavelength": 0.4 + list(BANDS).index(name) / 8}
    return asset | ({"eo:bands": [spectrum | {"full_width_half_max": 0.027}]} if name[0] == "B" else {})


def items(count: int) -> Iterator[dict[str, Any]]:
    """The last tenth has a property and an asset that the others lack."""
    rng = random.Random(7)
    for number in range(count):
        time = dt.datetime(2024, 1, 1) + dt.timedelta(seconds=number * 97, microseconds=rng.randrange(1000) * 1000)
        tile, orbit = f"{rng.randrange(1, 61):02}{''.join(rng.choices('CDEFGHJKLMNPQRSTUVW', k=3))}", rng.randrange(143)
        name = f"S2{'AB'[number % 2]}_MSIL2A_{time:%Y%m%dT%H%M%S}_R{orbit:03}_T{tile}"
        folder = f"https://data.example.com/sentinel2-l2/{tile[:2]}/{tile[2]}/{tile[3:]}/{time:%Y/%m/%d}/{name}.SAFE"
        x, y = rng.uniform(-179, 178), rng.uniform(-80, 80)
        corners = [(0, 0), (1, 0), (1, 0.5), (1, 1), (0.5, 1), (0, 1)]
        ring = [[round(x + dx + rng.random() / 50, 7), round(y + dy + rng.random() / 50, 7)] for dx, dy in corners]
        east, north = 99_960 + 100_020 * rng.randrange(7), 90_240 + 100_020 * rng.randrange(90)
        assets = {key: band(key, f"{folder}/GRANULE/IMG_DATA", east, north) for key in BANDS}
        for key in ["manifest", "granule", "product", "datastrip"]:
            assets[key] = {"href": f"{folder}/{key}.xml", "type": "application/xml", "roles": ["metadata"]}
        properties = {
            "datetime": f"{time:%Y-%m-%dT%H:%M:%S.%f}Z",
            "platform": f"Sentinel-2{'AB'[number % 2]}",
            "instruments": ["msi"],
            "proj:epsg": 32600 + int(tile[:2]),
            "s2:mgrs_tile": tile,
            "s2:product_uri": f"{name}.SAFE",
            "sat:relative_orbit": orbit,
            "eo:cloud_cover": rng.choice([0, round(rng.uniform(0, 100), 6)]),
        } | {f"s2:{cover}_percentage": round(rng.expovariate(0.2), 6) for cover in COVERS}
        if number >= 0.9 * count:
            properties["s2:degraded"] = rng.random() < 0.1
            assets["preview"] = {"href": f"{folder}/preview.png", "type": "image/png", "roles": ["thumbnail"]}
        links = {"collection": "collections/s2", "parent": "collections/s2", "root": "", "self": f"items/{name}"}
        yield {
            "type": "Feature",
            "stac_version": "1.0.0",
            "stac_extensions": [f"https://schemas.example.com/{key}/v1.0.0/schema.json" for key in ["eo", "sat"]],
            "id": name,
            "collection": "s2",
            "bbox": [edge(corner[axis] for corner in ring) for edge in (min, max) for axis in (0, 1)],
            "geometry": {"type": "Polygon", "coordinates": [[*ring, ring[0]]]},
            "links": [{"rel": rel, "type": "application/json", "href": f"{API}/{path}"} for rel, path in links.items()],
            "properties": properties,
            "assets": assets,
        }


def lines(path: str, count: int) -> None:
    with open(path, "w") as file:
        file.writelines(json.dumps(item, separators=(",", ":")) + "\n" for item in items(count))


def feature_collection(path: str, layer: str) -> None:
    """The rows of a layer in lon/lat, at seven decimals, laid out as GDAL lays them out."""
    with open(path, "w") as file:
        file.write('{\n"type": "FeatureCollection",\n"features": [\n')
        separator = ""
        for batch in pq.ParquetFile(layer, arrow_extensions_enabled=False).iter_batches():
            shapes = shapely.transform(shapely.from_wkb(batch["geometry"]), lambda xy: xy.round(7))
            for row, shape in zip(batch.drop_columns(["geometry", "bbox"]).to_pylist(), shapes, strict=True):
                feature = {"type": "Feature", "properties": row, "geometry": shape.__geo_interface__}
                file.write(separator + json.dumps(feature))
                separator = ",\n"
        file.write("\n]\n}\n")
