"""Time as the database keeps it: microseconds since 1970, UTC."""

import time
from datetime import UTC, datetime, timedelta, tzinfo

SECOND = 1_000_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
TICK = timedelta(microseconds=1)


def now() -> int:
    return time.time_ns() // 1000


def span(duration: timedelta) -> int:
    return duration // TICK


def instant(moment: datetime) -> int:
    return (moment - EPOCH) // TICK


def moment(at: int, zone: tzinfo = UTC) -> datetime:
    return (EPOCH + timedelta(microseconds=at)).astimezone(zone)


def written(at: int, zone: tzinfo) -> str:
    return moment(at, zone).isoformat(" ", "seconds")
