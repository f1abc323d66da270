"""Reading."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from marquet import _native
from marquet._frames import as_frame, with_nullable_dtypes
from marquet._keywords import Keywords, Locations, keywords, locations
from marquet._reports import Progress, Report, warn
from marquet.errors import SchemaError, UsageError

if TYPE_CHECKING:
    import dask_geopandas
    import geopandas
    import pyarrow
    import pyproj

FRAME_ROWS = 100_000
# The starts of the keywords that say how to reach and run, not what to read.
NOT_IN_SPLITS = ("storage_option", "header", "memory", "threads", "max_requests", "temp_dir")


class Scan:
    """A checked and planned read, which `scan` makes. It can be read any number of times, and each starts afresh.

    pyarrow, DuckDB and Polars take it as it is, with geometry as GeoArrow WKB.
    """

    def __init__(self, native: _native.Scan, flags: Keywords, batch_size: int | None, progress: bool | None) -> None:
        self._native, self._flags, self._batch_size, self._progress = native, flags, batch_size, progress
        self._warned: set[str] = set()
        self._warn()

    @property
    def schema(self) -> pyarrow.Schema:
        """The columns of the result."""
        import pyarrow

        return pyarrow.schema(self._native)

    @property
    def notes(self) -> list[dict[str, Any]]:
        """What has been assumed or noticed so far."""
        return list(json.loads(self._native.notes()))

    def explain(self) -> Report:
        """The files, row groups and bytes that a read would fetch."""
        return Report._of(self._native.explain())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._native.stream(self._batch_size, None).rest()

    def geodataframes(self) -> Iterator[geopandas.GeoDataFrame]:
        """Frames of `batch_size` rows, by default 100,000, in bounded memory."""
        geometries = self._geometries()
        for table in self._tables(self._batch_size or FRAME_ROWS):
            yield as_frame([table], geometries)

    def to_arrow(self) -> pyarrow.Table:
        """All rows as one table."""
        import pyarrow

        return pyarrow.concat_tables(self._some_tables())

    def to_geopandas(self) -> geopandas.GeoDataFrame:
        """All rows as one frame."""
        return as_frame(self._some_tables(), self._geometries())

    def to_dask(self) -> dask_geopandas.GeoDataFrame:
        """A lazy frame whose partitions are the files and row groups that the selection leaves.

        Their spatial bounds are set if the footers give them.
        """
        import dask
        import dask.dataframe
        import dask_geopandas
        import geopandas
        import shapely

        empty = with_nullable_dtypes(as_frame([self.schema.empty_table()], self._geometries()), self.schema)
        splits = self._native.splits()
        if not splits:
            return dask_geopandas.from_geopandas(empty, npartitions=1)
        carried = {name: value for name, value in self._flags.values.items() if name.startswith(NOT_IN_SPLITS)}
        parts = [_Part(split, Keywords(carried, None, False)) for split, _ in splits]
        # Dask would turn every column of objects into text.
        with dask.config.set({"dataframe.convert-string": False}):
            meta = dask.dataframe.utils.clear_known_categories(empty)
            frame = dask.dataframe.from_map(_Part.read, parts, meta=meta, enforce_metadata=False, label="marquet-scan")
        boxes = [shapely.box(*bounds) for _, bounds in splits if bounds]
        if len(boxes) == len(splits):
            frame.spatial_partitions = geopandas.GeoSeries(boxes, crs=empty.crs)
        return frame

    def __repr__(self) -> str:
        return f"<marquet.Scan of {', '.join(self.schema.names)}>"

    def _some_tables(self) -> Iterator[pyarrow.Table]:
        """An empty result still has columns."""
        tables = self._tables(self._batch_size)
        first = next(tables, None)
        yield self.schema.empty_table() if first is None else first
        yield from tables

    def _tables(self, rows: int | None) -> Iterator[pyarrow.Table]:
        import pyarrow

        with Progress(self._progress) as progress:
            stream = self._native.stream(rows, progress.tick)
            try:
                while capsule := stream.next():
                    yield pyarrow.table(_Exported(capsule))
            finally:
                stream.close()
        self._warn()

    def _geometries(self) -> list[dict[str, Any]]:
        if geometries := json.loads(self._native.geometries()):
            return list(geometries)
        raise SchemaError("the scan has no geometry. Give xy, wkt or geometry_column, or use to_arrow()")

    def _warn(self) -> None:
        new = [note for note in self.notes if note["message"] not in self._warned]
        self._warned.update(note["message"] for note in new)
        warn(new)


class _Part:
    """A split, for a Dask worker to read. Logs show no more of it than its class, since it may hold credentials."""

    def __init__(self, split: str, flags: Keywords) -> None:
        self.split, self.flags = split, flags

    def read(self) -> geopandas.GeoDataFrame:
        part = Scan(_native.Scan.of_split(self.split, self.flags), self.flags, None, False)
        return with_nullable_dtypes(part.to_geopandas(), part.schema)


@dataclass(frozen=True)
class _Exported:
    capsule: object

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.capsule


def scan(source: Locations, *, batch_size: int | None = None, progress: bool | None = None, **options: Any) -> Scan:
    """Plans a read of files, directories, globs or URLs. Mistakes are raised now, and data is fetched when pulled.

    `options` are those for reading and selecting, such as `bbox`, `intersects`, `columns`, `where` and
    `storage_options`.
    """
    if batch_size is not None and batch_size < 1:
        raise UsageError("batch_size must be at least 1")
    with Progress(progress) as shown:
        flags = keywords(options)
        return Scan(_native.Scan(locations(source), flags, shown.tick), flags, batch_size, progress)


@dataclass(frozen=True)
class Preflight:
    """What the footers say. `extent` and `rows` are None where they do not."""

    schema: pyarrow.Schema
    extent: tuple[float, ...] | None
    rows: int | None
    geometry_column: str | None
    #: `EPSG:4326` for lon/lat, and otherwise PROJJSON.
    crs_text: str | None

    @property
    def crs(self) -> pyproj.CRS | None:
        """The CRS of the primary geometry. This needs pyproj."""
        import pyproj

        return pyproj.CRS(self.crs_text) if self.crs_text else None


def preflight(source: Locations, *, require_declared_crs: bool = True, **options: Any) -> Preflight:
    """Reaches the store and reads only footers. It raises unless the CRS is declared, and any gates such as
    `require_columns` and `expect_crs` hold.
    """
    planned = scan(source, require_declared_crs=require_declared_crs, **options)
    native = planned._native
    primary: dict[str, Any] = max(json.loads(native.geometries()), key=lambda each: each["primary"], default={})
    extent = native.extent()
    return Preflight(
        planned.schema, tuple(extent) if extent else None, native.rows(), primary.get("column"), primary.get("crs")
    )
