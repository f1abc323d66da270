"""What a job says while it runs, and when it ends."""

import json
import sys
import warnings
from collections.abc import Iterable
from typing import Any, Self

from marquet.errors import MarquetWarning

QUIET_TICKS = 4
BAR_WIDTH = 30


class Report(dict[str, Any]):
    """What the command's `--json` prints. Its keys are also attributes, and it prints as the command does."""

    _text = ""

    @classmethod
    def _of(cls, made: tuple[str, str]) -> Self:
        report = cls(json.loads(made[0]))
        report._text = made[1].rstrip()
        warn(report.get("notes", []))
        return report

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def __repr__(self) -> str:
        return self._text


class Verdict(Report):
    """The result of a check. It is true if that passed."""

    def __bool__(self) -> bool:
        return bool(self["passed"])


def warn(notes: Iterable[dict[str, Any]]) -> None:
    for note in notes:
        if note["warning"]:
            count = f": {note['count']}" if "count" in note else ""
            warnings.warn(f"{note['message']}{count}", MarquetWarning, stacklevel=4)


class Progress:
    """One line on standard error that rewrites itself, which terminals and notebooks both show."""

    def __init__(self, is_wanted: bool | None) -> None:
        is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._is_wanted = is_watched if is_wanted is None else is_wanted
        self._ticks = self._width = 0

    def tick(self, rows: int, bytes_read: int, bytes_expected: int) -> None:
        self._ticks += 1
        if self._ticks % QUIET_TICKS == 0:
            self.show(f"{rows:,} rows", bytes_read / bytes_expected if bytes_expected else None)

    def show(self, message: str, share: float | None) -> None:
        if share is not None:
            message = f"[{'#' * int(min(share, 1) * BAR_WIDTH):{BAR_WIDTH}}] {min(share, 1):4.0%}  {message}"
        if self._is_wanted:
            print(f"\r{message:{self._width}}", end="", file=sys.stderr, flush=True)
            self._width = len(message)

    def clear(self) -> None:
        if self._width:
            print(f"\r{'':{self._width}}\r", end="", file=sys.stderr, flush=True)
            self._width = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()
