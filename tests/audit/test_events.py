import csv
import io
import json
from datetime import datetime
from zoneinfo import ZoneInfo

import openpyxl
import pytest

from lisbridge import clock
from lisbridge.audit import batch
from lisbridge.audit.events import events, export, looked, page, searched, story
from lisbridge.audit.filters import Filter, period
from lisbridge.errors import LisbridgeError
from lisbridge.pipeline import mend
from tests.audit.labs import with_a_past
from tests.bench import CLEAR_CELL, on_both_databases, oru

BERLIN = ZoneInfo("Europe/Berlin")
ROUND = ["received", "read", "classified", "auto_released", "delivered"]


def kinds(bench, **wanted):
    return [event.kind for event in events(bench.lab, Filter(**wanted))]


@on_both_databases
def test_a_story_runs_from_the_raw_message_to_the_acknowledgement(bench):
    told = story(with_a_past(bench).lab, "S1")
    assert [event.kind for event in told] == ROUND * 2
    assert "came from arrays" in told[0].text
    assert "hsa-miR-210 = 10000" in told[1].text
    assert "hsa-miR-210 = 2000 (corrected)" in told[6].text
    assert f"supersedes call {told[2].id}" in told[7].text
    assert "papillary, as a correction of clear_cell" in told[8].text
    assert f"lis acknowledged report {told[8].id}: MSA|AA|" in told[9].text
    signature = next(event for event in story(bench.lab, "S2") if event.kind == "overridden")
    assert "Reviewer One (reviewer1) overrode" in signature.text
    assert "by histology" in signature.text
    assert story(bench.lab, "S9") == story(bench.lab, "") == []


@on_both_databases
def test_each_filter_narrows_the_trail(bench, monkeypatch):
    monkeypatch.setattr(batch, "SIZE", 7)
    everything = list(events(with_a_past(bench).lab, Filter()))
    assert [event.id for event in everything] == list(range(1, len(everything) + 1))
    assert kinds(bench, patient="P1") == [*ROUND, *ROUND, "received", "read", "waiting"]
    assert kinds(bench, actor="reviewer1") == ["overridden", "released"]
    assert kinds(bench, kinds=("unreadable", "suspended")) == ["unreadable", "suspended"]
    assert kinds(bench, specimen="S1", assay="renal") == ROUND[2:] * 2
    assert kinds(bench, assay="other") == kinds(bench, until="2020") == []
    assert len(kinds(bench, since="yesterday")) == len(everything)
    digest = bench.lab.assays["renal"].assay.model.digest
    assert kinds(bench, model=digest[:8])[:4] == ["model_added", "validated", "set_up", ROUND[2]]
    assert kinds(bench, model=bench.results()[0].model, specimen="S2") == [
        *("classified", "overridden", "released", "delivered")
    ]
    first = page(bench.lab, Filter(), 5)
    assert first + page(bench.lab, Filter(), 5, first[-1].id) == everything[::-1][:10]


@pytest.mark.parametrize(
    ("wanted", "problem"),
    [
        (Filter(kinds=("overriden",)), "Did you mean 'overridden'"),
        (Filter(model="nothing"), "No model 'nothing'"),
        (Filter(since="01/02/2027"), "is no time"),
        (Filter(until="9999"), "is no time"),
        (Filter(since="2027", until="2026"), "ends before"),
        (Filter(specimen="a\x00"), "control characters"),
    ],
)
def test_a_mistaken_filter_is_an_error_and_no_empty_answer(bench, wanted, problem):
    with pytest.raises(LisbridgeError, match=problem):
        events(bench.lab, wanted)


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("2026", "2025-12-31T23:00Z", "2026-12-31T23:00Z"),
        ("2026-03", "2026-02-28T23:00Z", "2026-03-31T22:00Z"),
        ("2026-03-29", "2026-03-28T23:00Z", "2026-03-29T22:00Z"),
        ("2026-07-01 14:30", "2026-07-01T12:30Z", "2026-07-01T12:31Z"),
        ("2026-07-01T14:30:05Z", "2026-07-01T14:30:05Z", "2026-07-01T14:30:06Z"),
        ("last month", "2026-11-30T23:00Z", "2026-12-31T23:00Z"),
        ("today", "2026-12-31T23:00Z", "2027-01-01T23:00Z"),
    ],
)
def test_times_are_in_the_labs_zone(text, start, end, monkeypatch):
    start, end, now = (
        clock.instant(datetime.fromisoformat(t)) for t in (start, end, "2026-12-31T23:30Z")
    )
    monkeypatch.setattr(clock, "now", lambda: now)
    assert period(text, BERLIN) == (start, end)


def test_who_looked_at_which_patient(bench):
    bench.send(oru("S1", CLEAR_CELL), oru("S2", CLEAR_CELL, patient="P2"))
    looked(bench.lab, "viewer1", ["S1", "unknown"])
    searched(bench.lab, "qa1", Filter(patient="P1"))
    looked(bench.lab, "viewer2", ["S2"])
    found = events(bench.lab, Filter(patient="P1", kinds=("looked", "searched")))
    assert [(event.actor, event.specimen) for event in found] == [("viewer1", "S1"), ("qa1", None)]


def test_an_export_is_on_record_and_keeps_text_as_text(bench):
    bench.send(oru("=1+1", CLEAR_CELL))
    files = {kind: io.BytesIO() for kind in ("jsonl", "csv", "xlsx")}
    for kind, out in files.items():
        export(bench.lab, Filter(kinds=("read",)), kind, out, "qa1")
    assert json.loads(files["jsonl"].getvalue())["specimen"] == "=1+1"
    (row,) = csv.DictReader(files["csv"].getvalue().decode("utf-8-sig").splitlines())
    assert row["specimen"] == "'=1+1"
    cell = openpyxl.load_workbook(files["xlsx"]).active["E2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")
    assert kinds(bench, actor="qa1") == ["exported"] * 3


@on_both_databases
def test_a_story_tells_that_its_message_was_unreadable_at_first(bench):
    text = oru("S1", CLEAR_CELL).replace(b"TEST", b"M\xdcLLER")
    message, _ = bench.store(text, b"\x00")
    bench.drain()
    bench.restart()
    bench.config["sources"]["arrays"]["encoding"] = "latin-1"
    mend.reprocess(bench.lab, [message], mend.Warrant("root", "the encoding was wrong"))
    bench.drain()
    assert kinds(bench, specimen="S1")[:4] == ["received", "unreadable", "reprocessed", "read"]
