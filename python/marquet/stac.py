"""STAC items from and to dicts."""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

from marquet import _native
from marquet._jobs import convert, write_lines
from marquet._keywords import Location, Locations, keywords, locations
from marquet._reports import Report


def items(source: Locations, **options: Any) -> Iterator[dict[str, Any]]:
    """The items of STAC-GeoParquet, JSON, a catalog or an API search, in bounded memory. `options` are a scan's."""
    texts = _native.Items(locations(source), keywords(options))
    # Not `splitlines`, which also splits at characters that a JSON string may hold.
    return (json.loads(line) for lines in iter(texts.next, None) for line in lines.split("\n") if line)


def write(items: Iterable[Any], output: Location, *, collections: Iterable[Any] = (), **options: Any) -> Report:
    """Writes dicts or pystac Items as STAC-GeoParquet, with `collections` in the footer. `options` are `convert`'s."""
    with tempfile.TemporaryDirectory(dir=options.get("temp_dir")) as scratch:
        if collections := list(collections):
            path = write_lines([{"collections": collections}], os.path.join(scratch, "collections.json"))
            options["collection_files"] = [path]
        return convert(write_lines(items, os.path.join(scratch, "items.ndjson")), output, from_="stac", **options)
