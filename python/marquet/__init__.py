"""Streams data that is larger than memory into well-laid-out Parquet and GeoParquet, and reads back only what a
question needs.

Keywords are the flags of `marquet convert --help` in snake case.
"""

from marquet import earthscope, stac
from marquet._frames import assert_output
from marquet._jobs import check, convert, inspect, prepare, tiles
from marquet._native import VERSION
from marquet._reports import Report, Verdict
from marquet._scan import Preflight, Scan, preflight, scan
from marquet._writer import Writer
from marquet.errors import (
    AccessError,
    CrsError,
    DataError,
    EmptyError,
    ExistsError,
    MarquetError,
    MarquetWarning,
    MemoryLimitError,
    NotFoundError,
    SchemaError,
    StorageError,
    UsageError,
)

extract = convert

__version__ = VERSION
__all__ = [
    "AccessError",
    "CrsError",
    "DataError",
    "EmptyError",
    "ExistsError",
    "MarquetError",
    "MarquetWarning",
    "MemoryLimitError",
    "NotFoundError",
    "Preflight",
    "Report",
    "Scan",
    "SchemaError",
    "StorageError",
    "UsageError",
    "Verdict",
    "Writer",
    "assert_output",
    "check",
    "convert",
    "earthscope",
    "extract",
    "inspect",
    "preflight",
    "prepare",
    "scan",
    "stac",
    "tiles",
]
