"""A crontab schedule, with crontab's meaning.

APScheduler 3 counts weekdays from Monday, and wants both day fields to match where cron takes
either.
"""

import re
from datetime import tzinfo
from typing import Any

DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
DAY = rf"([0-7]|{'|'.join(DAYS)})"
SPAN = re.compile(rf"(?:\*|{DAY}(?:-{DAY})?)(?:/([1-7]))?")


def trigger(schedule: str, zone: tzinfo) -> Any:
    from apscheduler.triggers.combining import OrTrigger
    from apscheduler.triggers.cron import CronTrigger

    if len(fields := schedule.lower().split()) != 5:
        raise ValueError("a schedule is minute, hour, day, month and weekday, as in 0 6 * * 1-5")
    minute, hour, day, month, weekday = fields
    common = {"minute": minute, "hour": hour, "month": month, "timezone": zone}
    named = ",".join(name for span in weekday.split(",") for name in weekdays(span))
    if day.startswith("*") or weekday.startswith("*"):
        return CronTrigger(day=day, day_of_week=named, **common)
    return OrTrigger([CronTrigger(day=day, **common), CronTrigger(day_of_week=named, **common)])


def weekdays(span: str) -> list[str]:
    if match := SPAN.fullmatch(span):
        first, last, step = match.groups()
        last = last or (first if first and not step else "7")
        start, end = (DAYS.index(day) if day in DAYS else int(day) for day in (first or "0", last))
        numbers = range(start, (end or (7 if start else 0)) + 1, int(step or 1))
        if numbers:
            return [DAYS[number % 7] for number in numbers]
    raise ValueError(f"'{span}' is no weekday or range of them, from 0 (Sunday) to 7 (Sunday)")
