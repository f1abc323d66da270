"""Writing tables that the caller holds."""

import os
import sys
from collections.abc import Iterable
from typing import Any, Self

from marquet import _native
from marquet._frames import as_stream
from marquet._keywords import Keywords, Location, keywords
from marquet._reports import Progress, Report
from marquet.errors import UsageError


class Writer:
    """Writes a loop of tables to one file or dataset. It is published when the `with` block ends without an exception.

    Later tables may bring new columns and wider types, so all wait in a temporary file until the end. With
    `schema=`, a pyarrow schema, they go straight to the output. `options` are those of `convert`.
    """

    #: Set once the output is published.
    summary: Report | None = None
    _tables = _native.Tables.Changing
    _is_aborted = False
    _failure: BaseException | None = None

    def __init__(self, output: Location, *, progress: bool | None = None, **options: Any) -> None:
        self._progress = Progress(progress)
        self._native = _native.Writer(os.fsdecode(output), keywords(options), self._tables, self._progress.tick)

    def write(self, table: Any) -> None:
        """Adds a GeoDataFrame, a DataFrame or any Arrow table or stream, which the caller is then free to change."""
        self._check()
        try:
            _write_all(self._native, _parts(table))
        except BaseException as error:
            self._failure = error
            self.abort()
            raise

    def close(self) -> Report:
        """Publishes the output."""
        self._check()
        with self._progress:
            self.summary = self.summary or Report._of(self._native.finish())
        return self.summary

    def abort(self) -> None:
        """Publishes nothing."""
        self._is_aborted = True
        self._native.abort()
        self._progress.clear()

    def _check(self) -> None:
        if self._failure is not None:
            raise UsageError(f"an earlier write failed, so nothing is published: {self._failure}") from self._failure

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None and (self._failure or not self._is_aborted):
            self.close()
        else:
            self.abort()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        import asyncio

        try:
            await asyncio.to_thread(self.__exit__, kind)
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
    kind = _native.Tables.Fixed if is_one and not _is_reader(source) else _native.Tables.Changing
    writer = _native.Writer(output, options, kind, progress.tick)
    try:
        _write_all(writer, tables)
        return Report._of(writer.finish())
    finally:
        writer.abort()
