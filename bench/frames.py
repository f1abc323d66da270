"""A box into a GeoDataFrame. Each returns its number of rows."""

import geopandas
import marquet
import pyarrow.dataset
import pyarrow.parquet  # noqa: F401  Both contestants' late imports are left out of the time.


def ours(url: str, box: list[float], columns: list[str]) -> int:
    return len(marquet.scan(url, bbox=box, columns=columns).to_geopandas())


def of_geopandas(url: str, box: list[float], columns: list[str]) -> int:
    return len(geopandas.read_parquet(url, bbox=tuple(box), columns=[*columns, "geometry"]))
