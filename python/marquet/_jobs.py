"""The commands, as functions."""

import itertools
import json
import os
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from typing import Any

from marquet import _native
from marquet._dask import Relay
from marquet._keywords import Location, Locations, is_location, keywords, locations
from marquet._reports import Progress, Report, Verdict
from marquet._writer import write_tables
from marquet.errors import UsageError


def convert(
    source: Any, output: Location, *, explain: bool = False, progress: bool | None = None, **options: Any
) -> Report:
    """Writes `source` to a file or dataset, whole or not at all, and returns the summary.

    `source` is one or more paths or URLs, a GeoDataFrame, any Arrow stream, or an iterable of tables or of dicts.
    With `explain`, nothing is written, and the plan is returned. With a Dask `client`, its workers do the work.
    """
    return _run(source, os.fsdecode(output), options, explain, progress, prepares=False)


def prepare(
    source: Any, output: Location, *, explain: bool = False, progress: bool | None = None, **options: Any
) -> Report:
    """As `convert`, but by default in EPSG:4326 and in Hilbert order."""
    return _run(source, os.fsdecode(output), options, explain, progress, prepares=True)


def tiles(
    source: Any, output: Location, *, explain: bool = False, progress: bool | None = None, **options: Any
) -> Report:
    """As `convert`, but to a PMTiles archive of map tiles."""
    if "to" in options:
        raise TypeError("unexpected keyword argument 'to'")
    return _run(source, os.fsdecode(output), options | {"to": "pmtiles"}, explain, progress, prepares=False)


def inspect(source: Locations, *, head: int = 0, **options: Any) -> Report:
    """The schema, CRS, extent, row groups and spatial order, from footers alone, and the first `head` rows."""
    return Report._of(_native.inspect(locations(source), head, keywords(options)))


def check(
    source: Locations, *, strict: bool = False, deep: bool = False, progress: bool | None = None, **options: Any
) -> Verdict:
    """Judges files by the GeoParquet spec and good practice. `deep` reads every geometry."""
    with Progress(progress) as shown:
        return Verdict._of(_native.check(locations(source), strict, deep, keywords(options), shown.tick))


def _run(
    source: Any, output: str, options: dict[str, Any], explain: bool, progress: bool | None, *, prepares: bool
) -> Report:
    client = options.pop("client", None)
    flags, first = keywords(options, prepares=prepares), source
    if hasattr(source, "__aiter__"):
        raise TypeError("an async source is written with marquet.Writer, inside `async for`")
    if isinstance(source, Mapping) and source.get("type") not in ("Feature", "FeatureCollection"):
        raise TypeError("give a list of dicts for rows, or pyarrow.table(...) for a dict of columns")
    if not is_location(source) and not hasattr(source, "__arrow_c_stream__"):
        rest = iter([source] if isinstance(source, Mapping) else source)
        head = list(itertools.islice(rest, 1))
        first, source = head[0] if head else None, itertools.chain(head, rest)
    if client is not None and not is_location(first):
        raise UsageError("with a client, the source must be files that the workers can reach")
    with ExitStack() as stack:
        shown = stack.enter_context(Progress(progress))
        if isinstance(first, Mapping):
            scratch = stack.enter_context(tempfile.TemporaryDirectory(dir=options.get("temp_dir")))
            first = source = write_lines(source, os.path.join(scratch, "records.ndjson"))
        if is_location(first) and explain:
            return Report._of(_native.explain(locations(source), output, flags))
        if is_location(first):
            cluster = None if client is None else Relay(client).answer
            return Report._of(_native.convert(locations(source), output, flags, shown.tick, cluster))
        if explain:
            raise UsageError("explain needs files as the source")
        return write_tables(source, output, flags, shown)


def write_lines(records: Iterable[Mapping[str, Any]], path: str) -> str:
    """The engine has one JSON reader, so dicts go through it as text."""
    spell = json.JSONEncoder(separators=(",", ":"), default=_plain).encode
    with open(path, "w", encoding="ascii") as file:
        file.writelines(f"{spell(record)}\n" for record in records)
    return path


def _plain(value: Any) -> Any:
    """For pystac's objects, shapely's, datetimes, and numpy's and pandas' scalars."""
    if type(value).__name__ in ("NaTType", "NAType"):
        return None
    if type(value).__name__ == "datetime64":
        return None if value != value else str(value)
    for method in ["to_dict", "isoformat", "tolist"]:
        if hasattr(value, method):
            return getattr(value, method)()
    if hasattr(value, "__geo_interface__"):
        return value.__geo_interface__
    raise TypeError(f"{type(value).__name__} is not JSON")
