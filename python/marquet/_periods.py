"""Which periods a download still needs. Times are microseconds since 1970, and ends are exclusive."""

import datetime as dt
from collections.abc import Iterator, Sequence

EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
MICROSECOND = dt.timedelta(microseconds=1)
DAY = dt.timedelta(days=1) // MICROSECOND


def microseconds(moment: dt.datetime) -> int:
    """As for the SDK, a time without a zone is in UTC."""
    return (moment.replace(tzinfo=moment.tzinfo or dt.UTC) - EPOCH) // MICROSECOND


def moment(microseconds: int) -> dt.datetime:
    return EPOCH + microseconds * MICROSECOND


def missing(start: int, end: int, known: Sequence[Sequence[int]]) -> Iterator[tuple[int, int]]:
    """The parts outside the sorted `known` periods, cut at each midnight."""
    for known_start, known_end in [*known, (end, end)]:
        while start < (gap_end := min(known_start, end, (start // DAY + 1) * DAY)):
            yield start, gap_end
            start = gap_end
        start = max(start, known_end)
