"""Expected days follow crontab(5). 3 January 2027 is a Sunday."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from lisbridge.sources.base import PollerSettings

ZONE = ZoneInfo("Europe/Berlin")


def settings(**given):
    return PollerSettings(type="folder", platform="p", **given)


@pytest.mark.parametrize(
    ("schedule", "days"),
    [
        ("30 6 * * 0", [3, 10, 17]),
        ("30 6 * * 7", [3, 10, 17]),
        ("30 6 * * 1-5", [4, 5, 6, 7, 8, 11]),
        ("30 6 * * 5-7", [3, 8, 9, 10]),
        ("30 6 * * SUN-tue", [3, 4, 5, 10]),
        ("30 6 * * sat-sun", [3, 9, 10]),
        ("30 6 * * */2", [3, 5, 7, 9, 10]),
        ("30 6 * jan 1,3", [4, 6, 11]),
        ("30 6 5 * 5", [5, 8, 15]),
        ("30 6 */2 * *", [3, 5, 7]),
    ],
)
def test_a_schedule_means_what_it_does_in_crontab(schedule, days):
    trigger, now = settings(cron=schedule).trigger(ZONE), datetime(2027, 1, 3, tzinfo=ZONE)
    for day in days:
        now = trigger.get_next_fire_time(None, now.replace(second=1))
        assert now == datetime(2027, 1, day, 6, 30, tzinfo=ZONE)


@pytest.mark.parametrize(
    "schedule", ["daily", "61 * * * *", "* * * * 8", "* * * * 5-1", "0 0 30 2 *"]
)
def test_a_bad_schedule_is_refused_at_load(schedule):
    with pytest.raises(ValueError, match="cron"):
        settings(cron=schedule)


def test_without_one_the_interval_applies():
    assert settings(every="5m").trigger(ZONE).interval.total_seconds() == 300
