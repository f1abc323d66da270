"""JSON for the tests, and what it means for JSON to come back equal."""

import datetime as dt
import json
import re
from collections import Counter, defaultdict
from pathlib import Path

from tests.command import ok, write

INSTANT = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d+))?(Z|[+-]\d\d:\d\d)")


def item(number, properties=None, **members):
    x = number % 170
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "stac_extensions": [],
        "id": f"item-{number}",
        "collection": "c",
        "geometry": {"type": "Polygon", "coordinates": [[[x, 0], [x + 1, 0], [x + 1, 1.5], [x, 0]]]},
        "bbox": [x, 0, x + 1, 1.5],
        "properties": {"datetime": "2024-05-06T07:08:09Z"} | (properties or {}),
        "links": [{"rel": "self", "href": f"https://example.com/{number}"}],
        "assets": {"data": {"href": f"https://example.com/{number}.tif", "roles": ["data"]}},
    } | members


def collection(name, links=()):
    return {"type": "Collection", "stac_version": "1.0.0", "id": name, "extent": {}, "links": list(links)}


def lines(name, records):
    return write(name, "".join(json.dumps(record) + "\n" for record in records))


def read_lines(name):
    return [json.loads(line) for line in Path(name).read_bytes().splitlines()]


def back(source, flags="--to stac"):
    ok(f"convert {source} back.ndjson --overwrite {flags}")
    return read_lines("back.ndjson")


def respelled(value):
    """With one spelling for each instant. Python already takes 1 for 1.0, but must not take it for true."""
    match value:
        case dict():
            return {key: respelled(child) for key, child in value.items()}
        case list() | tuple():
            return [respelled(child) for child in value]
        case bool():
            return (value,)
        case str() if found := INSTANT.fullmatch(value):
            return dt.datetime.fromisoformat(found[1] + found[3]), (found[2] or "").rstrip("0")
        case _:
            return value


def objects_by_path(value, path, found):
    if isinstance(value, dict):
        found[path].append(value)
    for key, child in (
        value.items() if isinstance(value, dict) else ((0, v) for v in value) if isinstance(value, list) else []
    ):
        objects_by_path(child, (*path, key), found)
    return found


def assert_equal(actual, expected):
    """Equal, but that a key which is null in some objects and absent in others may be absent."""
    actual, expected = respelled(actual), respelled(expected)
    ours, theirs = (objects_by_path(records, (), defaultdict(list)) for records in (actual, expected))
    for path, objects in theirs.items():
        # A feature whose properties are null has none of them.
        is_gapped = path == (0, "properties") and len(objects) < len(expected)
        counts = Counter(key for found in objects for key in found)
        for got, wanted in zip(ours[path], objects, strict=True):
            for key in wanted.keys() - got.keys():
                is_required = (path, key) == ((0, "properties"), "datetime")
                if wanted[key] is None and not is_required and (is_gapped or counts[key] < len(objects)):
                    del wanted[key]
    assert len(actual) == len(expected)
    for got, wanted in zip(actual, expected, strict=True):
        assert got == wanted


def round_trip(records, flags="", to="stac"):
    """Asserts that the records come back from out.parquet, and returns the summary of writing that."""
    summary = ok(f"convert {lines('in.ndjson', records)} out.parquet --overwrite {flags}")
    assert_equal(back("out.parquet", f"--to {to}"), records)
    return summary
