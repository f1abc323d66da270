"""Carries the engine's tasks to Dask workers, and their results back. The requests are those of `marquet::Cluster`."""

import functools
import json
import queue
import signal
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from marquet import _native

CONNECT_SECONDS = 10


class _Task:
    """Logs show no more of it than its class, since it may hold credentials."""

    def __init__(self, text: str) -> None:
        self.text = text


def _run(task: _Task, dask_worker: Any = None) -> tuple[int, str]:
    import distributed

    worker = dask_worker or distributed.get_worker()
    threads, limit = worker.state.nthreads, worker.memory_manager.memory_limit
    return threads, _native.work(task.text, threads, int(limit) if limit else None)


class Relay:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._running: dict[Any, int] = {}
        self._ended: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def answer(self, request: str) -> str:
        return _answered(lambda: self, request)

    def everywhere(self, task: str) -> dict[str, Any]:
        # A lambda is sent whole, so it runs even where the package is missing.
        versions = self._client.run(lambda: __import__("marquet").__version__, on_error="return")
        for worker, version in versions.items():
            if version != _native.VERSION:
                found = version if isinstance(version, str) else "none"
                return {"error": f"the worker {worker} has marquet {found}, and the driver {_native.VERSION}"}
        # A worker that is lost meanwhile runs nothing, so it does not matter.
        results = self._client.run(_run, _Task(task), on_error="return")
        return {"workers": {worker: result for worker, result in results.items() if not isinstance(result, Exception)}}

    def submit(self, tasks: list[str]) -> dict[str, Any]:
        futures = self._client.map(_run, list(map(_Task, tasks)), key=f"marquet-{uuid.uuid4().hex}", pure=False)
        self._running = {future: index for index, future in enumerate(futures)}
        for future in futures:
            future.add_done_callback(self._ended.put)
        return {}

    def collect(self, seconds: float) -> dict[str, Any]:
        with suppress(queue.Empty):
            future = self._ended.get(timeout=seconds)
            # Once its result is here, a lost worker must not make Dask run it again.
            result = future.result()[1]
            future.release()
            return {"done": [[self._running.pop(future), result]]}
        return {}

    def cancel(self, _: bool) -> dict[str, Any]:
        self._client.cancel(list(self._running))
        return {}


def _answered(relay: Callable[[], Relay], request: str) -> str:
    ((name, argument),) = json.loads(request).items()
    try:
        return json.dumps(getattr(relay(), name)(argument))
    except BaseException as error:
        return json.dumps({"error": f"{type(error).__name__}: {' '.join(str(error).split())}"})


def serve() -> None:
    """Answers the command, which starts this with the scheduler's address and handles interrupts itself."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers, sys.stdout = sys.stdout, sys.stderr

    @functools.cache
    def relay() -> Relay:
        import distributed

        return Relay(distributed.Client(sys.argv[1], timeout=CONNECT_SECONDS))

    for request in sys.stdin:
        print(_answered(relay, request), file=answers, flush=True)
