"""Keeps a local copy of EarthScope's GNSS observations. The SDK does the login and the requests."""

import os
from collections.abc import Sequence
from typing import Any

from marquet._keywords import Location
from marquet._reports import Progress

DAYS = ("year(timestamp)", "month(timestamp)", "day(timestamp)")


def download(
    plan: Any,
    output: Location,
    *,
    partition_by: str | Sequence[str] = DAYS,
    sort: str | Sequence[str] | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Any:
    """Adds to the dataset at `output` what it lacks of `plan`, which `client.data.gnss_observations(...)` makes.

    Each day is published whole, so a rerun goes on where the last one stopped. It returns a `Report`, which is awaited
    for an async client's plan. By default rows are sorted by station, system, satellite, signal and time. `options`
    are `convert`'s for the layout, the store and `memory`.
    """
    from marquet._download import Download

    is_async = hasattr(plan, "__aiter__")
    inner: Any = plan if is_async else getattr(plan, "_async_plan", None)
    if not all(hasattr(inner, name) for name in ["obs_code", "period", "meta_namespaces"]):
        raise TypeError(f"expected the plan of client.data.gnss_observations(...), not {type(plan).__name__}")
    run = Download(inner, os.fsdecode(output), options | {"partition_by": partition_by}, sort, Progress(progress)).run
    # The client's connections belong to its own event loop.
    return run() if is_async else inner._client.ctx.syncify(run)()
