"""A week from EarthScope's SDK, whose rows are in a folder with a file for each station and day."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import marquet
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from earthscope_sdk import EarthScopeClient
from marquet._download import Download  # noqa: F401  A late import, which is left out of the time.

from bench.earthscope import asking, serving
from bench.jobs.datasets import ORDER
from bench.makers.gnss import DAY, FIRST_DAY
from bench.peers.pyarrow import write_table_by_day


def stored(week: str, station: int, day: int) -> pa.Table:
    with pa.OSFile(f"{week}/{station}-{day}.arrow") as file:
        return pa.ipc.open_file(file).read_all()


@contextlib.contextmanager
def plans(week: str) -> Iterator[Any]:
    with serving(lambda station, day: stored(week, station, day)) as server:
        os.environ["ES_RESOURCES__API_URL"] = server.url
        with EarthScopeClient() as client:
            yield client.data.gnss_observations


def from_server(week: str, output: str, stations: int, days: int) -> None:
    with plans(week) as plan:
        marquet.earthscope.download(plan(**asking(stations, days)), output)


def from_files(week: str, output: str, stations: int, days: int, is_loop: bool) -> None:
    """Each request is answered with its finished table, so neither contestant pays for the SDK's work."""

    async def answer(request: Any) -> pa.Table:
        return stored(week, int(request.session.edid), int(request.period.start.timestamp() * 1000 - FIRST_DAY) // DAY)

    async def unchanged(table: pa.Table) -> pa.Table:
        return table

    with plans(week) as make:
        plan = make(**asking(stations, days)).group_by_day()
        vars(plan._async_plan).update(_execute_one=answer, _AsyncQueryPlan__async_hook=unchanged)
        if not is_loop:
            marquet.earthscope.download(plan, output)
            return
        for table in plan:
            write_table_by_day(table, output, ORDER, existing_data_behavior="overwrite_or_ignore")


def rows_if_same(week: str, output: str, stations: int, days: int) -> int:
    """The number of rows if they are those of `fetch()`, and else 0. Days are compared in turn, to spare memory."""
    dataset, order, rows = ds.dataset(output, partitioning="hive"), [(name, "ascending") for name in ORDER], 0
    with plans(week) as plan:
        for day in range(days):
            asked = asking(stations, 1, day)
            expected = plan(**asked).fetch().sort_by(order)
            within = (pc.field("timestamp") >= asked["start_datetime"]) & (
                pc.field("timestamp") < asked["end_datetime"]
            )
            if not dataset.to_table(expected.column_names, within).equals(expected):
                return 0
            rows += len(expected)
    return rows if rows == dataset.count_rows() else 0
