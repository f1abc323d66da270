"""Reads PMTiles archives with independent decoders."""

import gzip
from collections.abc import Iterator
from pathlib import Path

from mapbox_vector_tile.Mapbox import vector_tile_pb2
from pmtiles.reader import MemorySource, Reader, all_tiles


def top_tiles(path: str) -> Iterator[bytes]:
    source = MemorySource(Path(path).read_bytes())
    top = Reader(source).header()["max_zoom"]
    return (tile for (zoom, _, _), tile in all_tiles(source) if zoom == top)


def top_zoom_bytes(path: str) -> int:
    """Tools thin the lower zooms in their own ways, so only the top one has the same content."""
    return sum(map(len, top_tiles(path)))


def top_zoom_ids(path: str) -> set[int]:
    ids: set[int] = set()
    for tile in top_tiles(path):
        for layer in vector_tile_pb2.tile.FromString(gzip.decompress(tile)).layers:
            key = list(layer.keys).index("id")
            for feature in layer.features:
                value = layer.values[dict(zip(feature.tags[::2], feature.tags[1::2], strict=True))[key]]
                ids.add(value.int_value or value.uint_value or value.sint_value)
    return ids


def same_top_zoom(ours: str, theirs: str) -> None:
    """The rows are numbered from 0, and a peer may lack a few."""
    mine, others = top_zoom_ids(ours), top_zoom_ids(theirs)
    assert mine == set(range(len(mine))) and others <= mine and len(others) > 0.99 * len(mine)
