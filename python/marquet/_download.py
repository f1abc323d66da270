"""Fetches the requests of an EarthScope plan that a dataset lacks, and publishes them group by group."""

import asyncio
import collections
import copy
import datetime as dt
import json
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from marquet import _native
from marquet._keywords import keywords
from marquet._periods import DAY, microseconds, missing, moment
from marquet._reports import Progress, Report
from marquet._writer import Writer
from marquet.errors import SchemaError, UsageError

RECORD_KEY, RECORD_VERSION = "marquet:download", 1
STATION_COLUMNS = ["igs", "4charid", "dataflow", "edid"]
# These would leave out rows that the record says are there.
SELECTING = {"where", "filter", "limit", "bbox", "intersects", "columns", "exclude_columns", "rejects", "schema"}
MODES = {"overwrite", "append", "replace_partitions", "upsert", "to"}
# A larger day is published in parts, which bounds the temporary files and what a crash loses.
MOST_GROUP_ROWS = 20_000_000
MOST_IN_FLIGHT = 32
# While the SDK makes a table, it holds the response and its own copies.
FETCHING_GROWTH = 4
LEAST_MEMORY = 64_000_000
# The archive may still be receiving data this recent.
UNSETTLED = 2 * DAY


class Part(NamedTuple):
    """What is missing of one of the plan's requests, within one day."""

    start: int
    end: int
    request: Any


class RecordingWriter(Writer):
    _tables = _native.Tables.Downloaded


class Download:
    def __init__(
        self, plan: Any, output: str, options: dict[str, Any], sort: str | Sequence[str] | None, progress: Progress
    ) -> None:
        if refused := sorted(options.keys() & (SELECTING | MODES)):
            raise UsageError(f"a download adds all that its plan asks for, so {refused[0]} does not apply")
        self.plan, self.output, self.sort, self.progress = plan, output, sort, progress
        self.options = options | {"append": True}
        asked = {name: getattr(plan, name) for name in ["field", "system", "satellite", "obs_code"]}
        asked["meta_fields"] = plan.meta_fields + plan.meta_namespaces
        self.query = {name: _sorted_texts(values) for name, values in asked.items()}
        self.totals = collections.Counter(rows_written=0, bytes_written=0, files_written=0)
        self.requests = self.empty = 0

    async def run(self) -> Report:
        started = time.perf_counter()
        record, memory = await asyncio.to_thread(_native.downloaded, self.output, keywords(self.options))
        known = self.known_series(json.loads(record))
        await self.plan.plan()
        parts = sorted(self.missing_parts(known), key=lambda part: part.start // DAY)
        # Half of the memory writes one group, while a quarter fetches the next.
        self.options["memory"] = max(memory // 2, LEAST_MEMORY)
        with self.progress:
            async with aclosing(self.fetched(parts, memory // 4)) as tables:
                await self.publish(tables)
        report = Report(self.totals, requests=self.requests, empty_requests=self.empty)
        report["seconds"] = time.perf_counter() - started
        report._text = (
            f"Wrote {report.rows_written:,} rows to {report.files_written:,} files in {report.seconds:.2f} s, "
            f"from {self.requests:,} requests, of which {self.empty:,} had no data"
        )
        return report

    def known_series(self, record: dict[str, Any] | None) -> dict[str, Any]:
        if record is None:
            return {}
        if record["query"] != self.query:
            old = record["query"] or {}
            name = next(name for name in self.query if old.get(name) != self.query[name])
            raise SchemaError(
                f"the output was downloaded with {name}={old.get(name)}, and the plan has "
                f"{name}={self.query[name]}. Download into another folder"
            )
        return dict(record["series"])

    def missing_parts(self, known: dict[str, Any]) -> list[Part]:
        """A session that discovery lists twice is fetched once."""
        unique = {(request.session.edid, request.period): request for request in self.plan.all_requests}
        return [
            Part(start, end, request)
            for (edid, (first, last)), request in unique.items()
            for start, end in missing(microseconds(first), microseconds(last), known.get(edid, {}).get("periods", []))
        ]

    async def fetched(self, parts: list[Part], memory: int) -> AsyncGenerator[tuple[int, pa.Table], None]:
        """Each part's day and rows, in order, with as many requests in flight as `memory` holds of the largest yet."""
        waiting, largest = collections.deque(parts), 0
        running: collections.deque[asyncio.Task[pa.Table | None]] = collections.deque()

        def fill() -> None:
            room = min(memory // (FETCHING_GROWTH * largest), MOST_IN_FLIGHT) if largest else 2
            while waiting and len(running) < max(room, 1):
                running.append(asyncio.create_task(self.fetch(waiting.popleft())))

        try:
            fill()
            for part in parts:
                table = await running[0]
                running.popleft()
                self.requests, self.empty = self.requests + 1, self.empty + (table is None)
                self.progress.show(f"{self.requests:,} of {len(parts):,} requests", self.requests / len(parts))
                largest = max(largest, 0 if table is None else table.nbytes)
                fill()
                if table is not None:
                    yield part.start // DAY, table
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    async def fetch(self, part: Part) -> pa.Table | None:
        """The rows with their record. A period without data gets none, so the next run asks for it again."""
        start, end, single = moment(part.start), moment(part.end), copy.copy(self.plan)
        single._replace_requests([part.request._replace(period=part.request.period._replace(start=start, end=end))])
        table = await single.fetch()
        if table and not start <= _bound(table, "min") <= _bound(table, "max") < end:
            table = table.filter((pc.field("timestamp") >= start) & (pc.field("timestamp") < end))
        if not table:
            return None
        is_settled = part.end < microseconds(dt.datetime.now(dt.UTC)) - UNSETTLED
        period = [part.start, part.end if is_settled else min(microseconds(_bound(table, "max")) + 1000, part.end)]
        session = part.request.session
        name = (session.station.names if session.station else session.names).get("IGS")
        series = {session.edid: {"name": name, "periods": [period]}}
        record = {"version": RECORD_VERSION, "query": self.query, "series": series}
        # The SDK's order of the last columns changes from run to run.
        last = [name for name in self.query["meta_fields"] if name in table.column_names]
        table = table.select([name for name in table.column_names if name not in last] + last)
        return table.replace_schema_metadata({RECORD_KEY: json.dumps(record)})

    async def publish(self, tables: AsyncGenerator[tuple[int, pa.Table], None]) -> None:
        """One group is sorted and written while the next is collected."""
        writers: list[Writer] = []
        closing: asyncio.Task[None] | None = None
        group_day = rows = 0
        try:
            async for day, table in tables:
                if writers and (day != group_day or rows >= MOST_GROUP_ROWS):
                    await (closing or asyncio.sleep(0))
                    closing, rows = asyncio.create_task(self.close(writers[-1])), 0
                if rows == 0:
                    writers = [*writers[-1:], self.writer(table)]
                group_day, rows = day, rows + len(table)
                await asyncio.to_thread(writers[-1].write, table)
            await (closing or asyncio.sleep(0))
            if writers:
                await self.close(writers[-1])
        except Exception:
            # A group that was fetched whole is worth keeping.
            await asyncio.gather(*filter(None, [closing]), return_exceptions=True)
            raise
        finally:
            for writer in writers:
                writer.abort()
            await asyncio.gather(*filter(None, [closing]), return_exceptions=True)

    def writer(self, first: pa.Table) -> Writer:
        station = [f'"{name}"' for name in STATION_COLUMNS if name in first.column_names][:1]
        usual = [*station, "system", "satellite", "obs_code", "timestamp"]
        sort = usual if self.sort is None else self.sort
        return RecordingWriter(self.output, sort=sort, progress=False, **self.options)

    async def close(self, writer: Writer) -> None:
        summary = await asyncio.to_thread(writer.close)
        self.totals.update({name: summary[name] for name in self.totals})


def _sorted_texts(values: Any) -> list[str]:
    listed = values if isinstance(values, list | tuple | set) else [values]
    return sorted({str(value) for value in listed if value})


def _bound(table: pa.Table, which: str) -> dt.datetime:
    return moment(1000 * getattr(pc, which)(table["timestamp"]).cast(pa.timestamp("ms", "UTC")).value)
