"""Writing tables that the caller holds."""

import sys
from collections.abc import Iterable
from typing import Any, Self

from marquet import _native
from marquet._frames import as_stream
from marquet._keywords import Keywords, Location, keywords, text
from marquet._reports import Progress, Report


class Writer:
    """Writes a loop of tables to one file or dataset. It is published when the `with` block ends without an exception.

    Later tables may bring new columns and wider types, so all wait in a temporary file until the end. With
    `schema=`, a pyarrow schema, they go straight to the output. `options` are those of `convert`.
    """

    #: Set once the output is published.
    summary: Report | None = None

    def __init__(self, output: Location, *, progress: bool | None = None, **options: Any) -> None:
        self._progress = Progress(progress)
        self._native = _native.Writer(text(output), keywords(options), True, self._progress.tick)

    def write(self, table: Any) -> None:
        """Adds a GeoDataFrame, a DataFrame or any Arrow table or stream, which the caller is then free to change."""
        try:
            _write_all(self._native, _parts(table))
        except BaseException:
            self.abort()
            raise

    def close(self) -> Report:
        """Publishes the output."""
        with self._progress:
            self.summary = self.summary or Report._of(self._native.finish())
        return self.summary

    def abort(self) -> None:
        """Publishes nothing."""
        self._native.abort()
        self._progress.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self.abort()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        import asyncio

        try:
            if kind is None:
                await asyncio.to_thread(self.close)
        finally:
            self.abort()


def _is_reader(table: object) -> bool:
    pyarrow = sys.modules.get("pyarrow")
    return pyarrow is not None and isinstance(table, pyarrow.RecordBatchReader)


def _parts(table: Any) -> Iterable[Any]:
    """A reader may run the caller's code, which must stay on its thread and keep its exceptions."""
    return table if _is_reader(table) else [table]


def _write_all(writer: _native.Writer, tables: Iterable[Any]) -> None:
    for table in tables:
        if not writer.write(as_stream(table)):
            break


def write_tables(source: Any, output: str, options: Keywords, progress: Progress) -> Report:
    """One stream has one schema, so it needs no temporary file."""
    import pyarrow

    is_one = hasattr(source, "__arrow_c_stream__")
    if is_one:
        source = as_stream(source)
        stream = source if _is_reader(source) else pyarrow.RecordBatchReader.from_stream(source)
        options = options._replace(schema=stream.schema if options.schema is None else options.schema)
        tables = stream if _is_reader(source) else [stream]
    else:
        tables = (part for table in source for part in _parts(table))
    writer = _native.Writer(output, options, not is_one or _is_reader(source), progress.tick)
    try:
        _write_all(writer, tables)
        return Report._of(writer.finish())
    finally:
        writer.abort()
