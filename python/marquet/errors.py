"""What marquet raises. Each error is also the built-in one that fits it."""

import json


class MarquetError(Exception):
    """The base of them all. A message names options as flags: `--src-crs` is the keyword `src_crs`."""

    kind: str | None = None
    file: str | None = None
    position: dict[str, int] | None = None
    column: str | None = None
    hint: str | None = None


class UsageError(MarquetError, ValueError):
    """The options contradict each other or cannot be understood."""


class StorageError(MarquetError, OSError):
    """A disk or the network failed."""


class NotFoundError(StorageError, FileNotFoundError):
    """A file or bucket does not exist."""


class AccessError(StorageError, PermissionError):
    """The credentials were refused, or do not allow the operation."""


class ExistsError(StorageError, FileExistsError):
    """The output exists, and may not be changed in this way."""


class DataError(MarquetError, ValueError):
    """The input is damaged, or does not fit what was asked."""


class SchemaError(DataError):
    """A column is missing, or columns cannot be united."""


class CrsError(DataError):
    """The CRS is unknown, implausible or not the expected one."""


class EmptyError(DataError):
    """The result is empty or too small, where that is not allowed."""


class MemoryLimitError(MarquetError, MemoryError):
    """The job does not fit in `memory`."""


class MarquetWarning(UserWarning):
    """The result may not be what was wanted."""


_BY_KIND = {
    "usage": UsageError,
    "not_found": NotFoundError,
    "access": AccessError,
    "exists": ExistsError,
    "io": StorageError,
    "closed_pipe": StorageError,
    "data": DataError,
    "misfit": DataError,
    "schema": SchemaError,
    "crs": CrsError,
    "empty": EmptyError,
    "memory": MemoryLimitError,
}


def _from_engine(message: str, details: str) -> MarquetError:
    facts = json.loads(details)
    error = _BY_KIND.get(facts["kind"], MarquetError)(message)
    vars(error).update(facts)
    return error
