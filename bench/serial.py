"""How much of a job's processor time is outside its pool. It reads Linux's /proc."""

import contextlib
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

# These threads come in numbers that grow with the cores.
PARALLEL = ("marquet-worker", "marquet-io")


def busiest_share(command: Sequence[object], environment: dict[str, str]) -> tuple[str, float]:
    """The kind of lone thread that worked most, and its share of the whole. Threads that follow one another add up."""
    spent: dict[str, tuple[str, int]] = {}
    with subprocess.Popen([str(word) for word in command], env=environment) as child:
        while child.poll() is None:
            with contextlib.suppress(OSError):
                for thread in Path(f"/proc/{child.pid}/task").iterdir():
                    nanoseconds = int((thread / "schedstat").read_text().split()[0])
                    spent[thread.name] = (thread / "comm").read_text().strip(), nanoseconds
            time.sleep(0.01)
    if child.returncode:
        raise SystemExit(f"failed: {command}")
    kinds = {kind: sum(own for name, own in spent.values() if name == kind) for kind, _ in spent.values()}
    busiest = max((kind for kind in kinds if kind not in PARALLEL), key=lambda kind: kinds[kind])
    return busiest, kinds[busiest] / sum(kinds.values())
