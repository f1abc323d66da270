"""Reads archives with independent decoders, and shows them in a browser."""

import gzip
import os
import shutil
import subprocess
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import geopandas
import mapbox_vector_tile
import numpy as np
import shapely
from playwright.sync_api import sync_playwright
from pmtiles.reader import MemorySource, Reader, all_tiles

from tests.command import ok, words

EXTENT = 4096
MOST_LATITUDE = 85.0511287798066
BROWSER_FLAGS = [
    "--enable-unsafe-swiftshader",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Feature(NamedTuple):
    tile: tuple
    layer: str
    id: int
    properties: dict
    # In units of its zoom, from the world's corner.
    shape: shapely.Geometry

    def seen(self):
        """Without what lies in the tile's buffer."""
        _, x, y = self.tile
        return self.shape & shapely.box(x * EXTENT, y * EXTENT, (x + 1) * EXTENT, (y + 1) * EXTENT)


class Archive:
    """Every tile decoded, with every geometry checked."""

    def __init__(self, path="out.pmtiles"):
        source = MemorySource(Path(path).read_bytes())
        self.header, self.metadata = Reader(source).header(), Reader(source).metadata()
        self.zooms, self.sizes = defaultdict(list), {}
        for tile, stored in all_tiles(source):
            self.sizes[tile] = len(stored)
            layers = mapbox_vector_tile.decode(gzip.decompress(stored), default_options={"y_coord_down": True})
            for name, layer in layers.items():
                assert layer["extent"] == EXTENT and layer["version"] == 2 and layer["features"]
                self.zooms[tile[0]] += [self._feature(tile, name, feature) for feature in layer["features"]]
        assert list(self.sizes) == sorted(self.sizes, key=lambda tile: tile[0])
        assert len(self.sizes) == self.header["addressed_tiles_count"]
        self.top = self.zooms[self.header["max_zoom"]]

    @staticmethod
    def _feature(tile, layer, feature):
        shape = shapely.geometry.shape(feature["geometry"])
        assert shape.is_valid and not shape.is_empty, (tile, shapely.is_valid_reason(shape), shape.wkt)
        for polygon in shapely.get_parts(shape) if "Polygon" in shape.geom_type else []:
            assert polygon.exterior.is_ccw and not any(hole.is_ccw for hole in polygon.interiors)
        shape = shapely.transform(shape, lambda points: points + np.array(tile[1:]) * EXTENT)
        return Feature(tile, layer, feature["id"], feature["properties"], shape)

    def shapes(self, zoom, key="n"):
        """What a map shows of each row."""
        pieces = defaultdict(list)
        for feature in self.zooms[zoom]:
            pieces[feature.properties[key]].append(feature.seen())
        return {row: shapely.union_all(own) for row, own in pieces.items()}


def in_units(shape, zoom):
    def project(points):
        latitudes = np.radians(points[:, 1].clip(-MOST_LATITUDE, MOST_LATITUDE))
        north = np.log(np.tan(np.pi / 4 + latitudes / 2)) / (2 * np.pi)
        return np.column_stack([points[:, 0] / 360 + 0.5, 0.5 - north]) * EXTENT * 2**zoom

    return shapely.transform(shape, project)


def layer(shapes, crs=4326, path="in.parquet", **columns):
    shapes = [shapely.from_wkt(shape) if isinstance(shape, str) else shape for shape in shapes]
    geopandas.GeoDataFrame({"n": range(len(shapes)), **columns}, geometry=shapes, crs=crs).to_parquet(path)
    return path


def tiled(source, flags=""):
    summary = ok(f"tiles {source} out.pmtiles --overwrite {flags}")
    return Archive(), summary


@contextmanager
def served(archive):
    with subprocess.Popen(words(f"view {archive} --quiet"), stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()
    assert server.returncode == 0


@contextmanager
def browser_page(width=800, height=600):
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    # It keeps a socket there, whose path must be short.
    environment = {name: value for name, value in os.environ.items() if name != "TMPDIR"}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=BROWSER_FLAGS, env=environment)
        yield browser.new_page(viewport={"width": width, "height": height})
        browser.close()


def wait_until_drawn(page):
    """`wait_for_function` would evaluate text, which the page's policy forbids."""
    page.locator("#status:not(:empty), #problem:not(:empty)").first.wait_for()
    assert page.inner_text("#problem") == ""
    page.evaluate("() => new Promise((done) => { window.map.once('idle', () => done()); window.map.triggerRepaint() })")
