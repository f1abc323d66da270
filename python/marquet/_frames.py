"""Between Arrow and GeoPandas. The data libraries are imported late, since a job on files needs none of them."""

from __future__ import annotations

import gc
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from marquet import _native
from marquet._keywords import text
from marquet.errors import CrsError, DataError, EmptyError, SchemaError

if TYPE_CHECKING:
    import geopandas
    import pyarrow

Frame = TypeVar("Frame", bound="geopandas.GeoDataFrame")
PRIMARY = {"marquet:geometry": json.dumps({"version": 1, "details": {"primary": True}})}
POINT_BYTES = 21


def as_stream(table: Any) -> Any:
    """A frame as Arrow. Its index is kept, unless that only numbers the rows."""
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(table, pandas.Series):
        table = table.to_frame(table.name or ("geometry" if hasattr(table, "crs") else "value"))
    if pandas is None or not isinstance(table, pandas.DataFrame):
        if not hasattr(table, "__arrow_c_stream__"):
            raise TypeError(f"expected a data frame or an Arrow table, not {type(table).__name__}")
        return table
    import pyarrow as pa

    keeps_index = any(name is not None for name in table.index.names) or table.index.dtype.kind not in "iu"
    if getattr(table, "active_geometry_name", None) not in table.columns:
        return pa.Table.from_pandas(table, preserve_index=keeps_index)
    arrow = pa.table(table.to_arrow(index=keeps_index, geometry_encoding="WKB"))
    index = arrow.schema.get_field_index(table.active_geometry_name)
    field = arrow.field(index)
    return arrow.set_column(index, field.with_metadata((field.metadata or {}) | PRIMARY), arrow[index])


def as_frame(tables: Iterable[pyarrow.Table], geometries: list[dict[str, Any]]) -> geopandas.GeoDataFrame:
    """Of one or more tables. Each one's shapes are made while the engine reads the next."""
    import geopandas
    import numpy as np
    import pyarrow as pa

    coverings, crss = {each["covering"] for each in geometries}, {each["column"]: each["crs"] for each in geometries}
    parts, shapes = [], {name: [np.empty(0, object)] for name in crss}
    for table in tables:
        parts.append(table.select([name for name in table.column_names if name not in coverings | crss.keys()]))
        for name, made in shapes.items():
            with _collector_paused():
                made.extend(_shapes(chunk) for chunk in table[name].chunks if len(chunk))
    plain, rows = pa.concat_tables(parts), sum(map(len, next(iter(shapes.values()))))
    frame = _exact_frame(plain)
    frame = frame if len(frame) else frame.reindex(range(rows))
    order = [name for name in table.column_names if name in crss or name in frame.columns]
    for name in sorted(crss, key=order.index):
        frame.insert(
            order.index(name), name, geopandas.array.GeometryArray(np.concatenate(shapes[name]), crs=crss[name])
        )
    primary = next((each["column"] for each in geometries if each["primary"]), next(iter(crss)))
    return geopandas.GeoDataFrame(frame, geometry=primary, copy=False)


def with_nullable_dtypes(frame: Frame, schema: pyarrow.Schema) -> Frame:
    """For the parts of one table, whose dtypes must not depend on where the nulls are."""
    import pyarrow as pa

    fields = (field for field in schema if field.nullable and field.name in frame.columns)
    exact = [field for field in fields if pa.types.is_integer(field.type) or pa.types.is_boolean(field.type)]
    for field in exact:
        frame[field.name] = frame[field.name].astype(_nullable_dtype(field.type))
    return frame


def _nullable_dtype(arrow: pyarrow.DataType) -> str:
    return str(arrow).replace("int", "Int").replace("u", "U").replace("bool", "boolean")


def _exact_frame(table: pyarrow.Table) -> Any:
    """As floats, which is how pandas takes integers with nulls, large ones would change."""
    import pandas
    import pyarrow as pa

    frame, indexes = table.to_pandas(), (table.schema.pandas_metadata or {}).get("index_columns", [])
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_integer(column.type) and column.null_count:
            dtype = pandas.api.types.pandas_dtype(_nullable_dtype(column.type))
            values = column.to_pandas(types_mapper={column.type: dtype}.get).array
        elif any(map(_has_null_integers, column.chunks)):
            values = pandas.Series(column.to_pylist(), dtype=object).array
        else:
            continue
        if name in frame.columns:
            frame[name] = values
        elif name in indexes:
            levels = frame.index.to_frame(index=False)
            levels.isetitem(indexes.index(name), values)
            frame.index = levels.set_index(list(levels)).index.set_names(frame.index.names)
    return frame


def _has_null_integers(array: pyarrow.Array) -> bool:
    import pyarrow as pa

    if pa.types.is_struct(array.type):
        return any(map(_has_null_integers, array.flatten()))
    if array.type.num_fields:
        return _has_null_integers(array.values)
    return array.type in (pa.int64(), pa.uint64()) and array.null_count > 0


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Shapes form no cycles, yet looking for some among them takes twice as long as making them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _shapes(chunk: pyarrow.Array) -> Any:
    import numpy as np
    import pyarrow as pa
    import shapely

    wkb = getattr(chunk, "storage", chunk).cast(pa.binary())
    _, offsets, data = wkb.buffers()
    ends = np.frombuffer(offsets, np.int32, len(wkb) + 1, 4 * wkb.offset)
    if not wkb.null_count and (np.diff(ends) == POINT_BYTES).all():
        points = np.frombuffer(data, [("order", "u1"), ("kind", "<u4"), ("xy", "<f8", 2)], len(wkb), ends[0])
        coordinates = points["xy"].copy()
        # Making points is faster than parsing them. NaN stands for an empty one.
        if (points["order"] == 1).all() and (points["kind"] == 1).all() and not np.isnan(coordinates).any():
            return shapely.points(coordinates)
    return shapely.from_wkb(wkb.to_numpy(zero_copy_only=False))


def assert_output(frame: Frame, *, expect_crs: Any = None, require_columns: Sequence[str] = ()) -> Frame:
    """Returns `frame` if it has rows, the expected CRS, the required columns and no null geometry, and else raises."""
    if len(frame) == 0:
        raise EmptyError("the frame has no rows")
    required = [require_columns] if isinstance(require_columns, str) else require_columns
    if missing := [name for name in required if name not in frame.columns]:
        raise SchemaError(f"the frame lacks {', '.join(map(repr, missing))}")
    if getattr(frame, "active_geometry_name", None) not in frame.columns:
        raise SchemaError("the frame has no geometry")
    if expect_crs is not None and (frame.crs is None or not _native.is_same_crs(text(frame.crs), text(expect_crs))):
        raise CrsError(f"the CRS {expect_crs} was expected, but the frame's is {frame.crs or 'unknown'}")
    if nulls := frame.geometry.isna().sum():
        raise DataError(f"{nulls:,} of the frame's {len(frame):,} geometries are null")
    return frame
