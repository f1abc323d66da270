"""Spells Python's values as the engine's flags take them. Which keywords exist is known only to the engine."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from marquet.errors import CrsError

Location = str | os.PathLike[str]
Locations = Location | Sequence[Location]


class Keywords(NamedTuple):
    values: dict[str, bool | str | list[str] | None]
    schema: object | None
    prepares: bool


def is_location(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def locations(source: Any) -> list[str]:
    if hasattr(source, "read"):
        raise TypeError("give a path or a URL, not an open file")
    return [os.fsdecode(each) for each in ([source] if is_location(source) else source)]


def keywords(options: Mapping[str, Any], *, prepares: bool = False) -> Keywords:
    values = dict(options)
    schema = values.pop("schema") if hasattr(values.get("schema"), "__arrow_c_schema__") else None
    if hasattr(values.get("intersects"), "geom_type"):
        values |= _shape(values["intersects"], values)
    if hasattr(values.get("bbox"), "geom_type"):
        raise TypeError("bbox is four numbers; give a shape or a GeoDataFrame as intersects")
    added = values.get("add")
    if isinstance(added, Mapping) and not all(isinstance(each, str | int | float) for each in added.values()):
        raise TypeError("the values of add are SQL, such as \"DATE '2020-01-05'\"")
    for name in ["storage_options", "output_storage_options"]:
        if isinstance(values.get(name), Mapping):
            values[name] = _flattened(values[name])
    return Keywords({name: _spelled(value) for name, value in values.items()}, schema, prepares)


def text(value: Any) -> str:
    if hasattr(value, "to_json_dict"):
        return json.dumps(value.to_json_dict())
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def _spelled(value: Any) -> bool | str | list[str] | None:
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, Mapping):
        return [f"{name}={_setting(each)}" for name, each in value.items() if each is not None]
    return [text(each) for each in value] if isinstance(value, Iterable) else text(value)


def _setting(value: Any) -> str:
    if isinstance(value, list | tuple) and not any(isinstance(each, Mapping) for each in value):
        return ",".join(map(text, value))
    return json.dumps(value) if isinstance(value, bool | dict | list | tuple) else text(value)


def _flattened(settings: Mapping[str, Any]) -> dict[str, Any]:
    """s3fs nests the endpoint and the region."""
    flat = {**settings, **(settings.get("client_kwargs") or {})}
    return {"region" if name == "region_name" else name: flat[name] for name in flat if name != "client_kwargs"}


def _shape(shape: Any, others: Mapping[str, Any]) -> dict[str, Any]:
    """A shapely geometry, or those of a GeoSeries or GeoDataFrame in its own CRS."""
    import shapely

    crs = getattr(shape, "crs", None)
    if hasattr(shape, "geometry"):
        shape = shapely.geometrycollections(shape.geometry.dropna().to_numpy())
    wkt = shapely.to_wkt(shape, rounding_precision=-1)
    if crs is None:
        return {"intersects": wkt}
    if code := 4326 if crs == "OGC:CRS84" else crs.to_epsg(min_confidence=100):
        return {"intersects": f"SRID={code};{wkt}"}
    if others.get("bbox") is not None and crs != others.get("bbox_crs"):
        raise CrsError("the CRS of intersects has no EPSG code, so bbox must be in it too. Give it as bbox_crs")
    return {"intersects": wkt, "bbox_crs": crs}
