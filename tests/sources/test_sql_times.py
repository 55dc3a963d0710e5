"""The `changed` column, in the forms that a LIS keeps it."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from lisbridge.errors import LisbridgeError
from tests.bench import CLEAR_CELL, ONCOCYTOMA, PAPILLARY
from tests.lis_database import on_every_lis

S1, S2, S3 = (("S1", "clear_cell", "F"), ("S2", "papillary", "F"), ("S3", "oncocytoma", "F"))
RETRACTED = ("S1", "", "W")


def test_a_counter_in_place_of_a_time(lab, db):
    db.insert("OLD", PAPILLARY)
    db.insert("S1", CLEAR_CELL)
    lab.settings.update(changed="id")
    with pytest.raises(LisbridgeError, match="`since` must be a number"):
        lab.poll()
    lab.settings.update(since=7)
    lab.restart()
    assert lab.poll() == [S1]
    db.insert("S2", PAPILLARY)
    assert lab.poll() == [S1, S2]


def test_times_as_text_in_several_spellings(lab, db):
    db.insert("OLD", CLEAR_CELL, at="2026-01-01T01:59:59+03:00")
    db.insert("S1", CLEAR_CELL, at="2025-12-31T23:00:00Z")  # midnight in Berlin
    assert lab.poll() == [S1]
    db.insert("S2", PAPILLARY, at="2025-12-31 23:30:00.250+00:00")
    db.insert("S3", ONCOCYTOMA, at="2026-01-01T02:30")
    assert lab.poll(reconcile=True) == [S1, S2, S3]
    db.insert("S4", CLEAR_CELL, at="2026-01-01 02:31:00")
    assert len(lab.poll()) == 4


@pytest.mark.parametrize("written", ["02.01.2026 10:00", "01/02/2026", "20260102 10:00"])
def test_a_time_that_does_not_sort_is_never_passed_over(lab, db, written):
    db.insert("S1", CLEAR_CELL, at="2026-01-02 10:00:00 UTC")
    db.insert("S3", ONCOCYTOMA, at=written)
    assert lab.poll() == [S1]
    assert "not written like" in str(lab.bench.status("unreadable"))
    db.insert("S2", PAPILLARY, at=written)
    db.update("id = 1", at=written)
    assert lab.poll(reconcile=True) == [S1, S2]


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_times_with_a_zone(lab, db):
    db.execute("ALTER TABLE results ALTER updated_at TYPE timestamptz")
    db.insert("OLD", CLEAR_CELL, at="2025-12-31 22:59:59Z")
    db.insert("S1", CLEAR_CELL, at="2025-12-31 23:00:00Z")
    assert lab.poll() == [S1]
    db.insert("S2", PAPILLARY, at="2025-12-31 18:00:01-05")
    assert lab.poll() == [S1, S2]


def test_times_with_no_zone_are_the_sources(lab, db):
    lab.settings.update(timezone="America/New_York", since="2026-06-01T12:00Z")
    lab.settings["columns"]["collected"] = "extra"
    db.insert("OLD", CLEAR_CELL, at="2026-06-01 07:59:59")
    db.insert("S1", CLEAR_CELL, at="2026-06-01 08:00:00", extra="2026-01-15 07:00:00")
    assert lab.poll() == [S1]
    assert b"|20260115120000+0000|" in lab.bench.lis.messages[0]


@on_every_lis
@pytest.mark.parametrize("ahead", [timedelta(minutes=59), timedelta(days=9999)])
def test_a_clock_that_goes_back_or_a_row_from_the_future_delays_nothing(lab, db, ahead):
    now = datetime.now(ZoneInfo("Europe/Berlin")).replace(tzinfo=None)
    lab.settings["since"] = "2020-01-01"
    db.insert("S1", CLEAR_CELL, at=str(now + ahead))
    lab.poll()
    db.insert("S2", PAPILLARY, at=str(now))
    assert lab.poll() == [S1, S2]
