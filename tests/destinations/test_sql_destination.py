from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from zoneinfo import ZoneInfo

import pytest
from pydantic import ValidationError

from lisbridge.destinations.sql import ResultTable, SqlDestination, SqlSettings
from lisbridge.errors import LisbridgeError
from lisbridge.pipeline.deliver import Rejected, Unanswered, Unreachable
from lisbridge.records import Order, Patient, Status
from tests.formats.messages import REPORT, report
from tests.lis_database import DESTINATION, lis_database, on_every_lis

CORRECTION = report(id="R2", version=2, status=Status.CORRECTED, label="papillary")
RETRACTION = report(id="R3", version=3, status=Status.WITHDRAWN, label=None, score=None)


@pytest.fixture
def db(request, tmp_path):
    with lis_database(request, tmp_path) as made:
        yield made


@pytest.fixture
def table(db):
    def make(*parts, **keys):
        named = {part: f"c_{part}" for part in ("specimen", "test", "label", *parts)}
        given = DESTINATION | {"url": db.url} | ({"columns": named} if parts else {}) | keys
        return stack.enter_context(closing(SqlDestination(SqlSettings.model_validate(given))))

    with ExitStack() as stack:
        yield make


def rows(db, columns="c_label, c_status"):
    return db.execute(f"SELECT {columns} FROM calls ORDER BY 1")


@on_every_lis
def test_one_row_follows_the_case_and_never_goes_back(db, table):
    calls = table(tests={"renal": "RCC"}, labels={"clear_cell": "CC"}, statuses={"final": "F"})
    history = [(REPORT, ("CC", "F")), (CORRECTION, ("papillary", "corrected"))]
    history.append((RETRACTION, (None, "withdrawn")))
    for count, (latest, row) in enumerate(history):
        for each in (latest, latest, *(earlier for earlier, _ in history[:count])):
            calls.send(each)
            assert rows(db) == [row]
    assert rows(db, "c_specimen, c_test, c_version, c_score") == [("00123", "RCC", 3, None)]
    calls.send(report(id="R4", case="C4"))  # the id is used again
    assert len(rows(db)) == 2


@on_every_lis
def test_values_fit_their_columns(db, table):
    issued = REPORT.issued.astimezone(ZoneInfo("Europe/Berlin"))
    table().send(report(specimen="'; DROP --%s :a", reason="µ" * 500, issued=issued))
    ((specimen, reason, score, time),) = rows(db, "c_specimen, c_reason, c_score, c_issued")
    assert (specimen, reason, float(score)) == ("'; DROP --%s :a", "µ" * 57 + "...", -4.709)
    assert str(time).startswith("2027-01-02 04:04:05")
    with pytest.raises(Rejected, match="c_specimen is too short"):
        table().send(report(specimen="S" * 21))


@on_every_lis
def test_the_lis_own_waiting_row_is_filled_and_no_other_is_touched(db, table):
    db.execute(
        "INSERT INTO calls (c_specimen, c_test, c_patient, c_label) VALUES"
        " ('00123', 'renal', 'P1', NULL), ('00123', 'K', 'P1', '4'),"
        " ('00123', 'renal', 'P0', 'old')"
    )
    table("patient", "case").send(REPORT)
    assert rows(db, "c_label, c_case") == [("4", None), ("clear_cell", "C1"), ("old", None)]


def test_with_no_case_column_the_patient_and_order_tell_cases_apart(db, table):
    calls = table("patient", "order", "version", fixed={"c_issued": "2027-01-01"})
    calls.send(report(patient=None, order=None))
    calls.send(CORRECTION)
    calls.send(report(version=3, order=Order("RENAL", "PL2"), label="a"))
    calls.send(report(order=Order("RENAL", "PL3"), label="b"))
    calls.send(report(patient=Patient("P2"), label="c"))
    expected = [("a", "P1", "PL2"), ("b", "P1", "PL3"), ("c", "P2", "PL1")]
    assert rows(db, "c_label, c_patient, c_order") == expected
    assert set(rows(db, "c_issued")) == {("2027-01-01",)}
    with pytest.raises(Rejected, match="later report"):
        calls.send(report(order=Order("RENAL", "PL2")))


def test_a_retraction_clears_a_label_that_cannot_be_null(db, table):
    db.execute("CREATE TABLE strict (c_specimen INT, c_test TEXT, c_label TEXT NOT NULL, c_report)")
    calls = table("report", table="strict")
    with pytest.raises(Rejected, match="holds numbers"):
        calls.send(REPORT)  # 00123 is not 123
    calls.send(report(specimen="7"))
    calls.send(report(specimen="7", id="R2", label=None, status=Status.WITHDRAWN))
    with pytest.raises(Rejected, match="later report"):
        calls.send(report(specimen="7"))
    assert db.execute("SELECT * FROM strict") == [(7, "renal", "", "R2")]


@on_every_lis
def test_a_refused_row_is_rejected_without_its_data(db, table):
    db.execute("CREATE UNIQUE INDEX one_each ON calls (c_specimen)")
    (calls := table()).send(REPORT)
    with pytest.raises(Rejected) as caught:
        calls.send(report(case="C2"))
    assert REPORT.specimen not in str(caught.value)
    calls.send(report(case="C3", specimen="S3"))
    assert len(rows(db)) == 2


@on_every_lis
def test_a_wrong_table_is_an_outage_and_no_fault_of_the_report(db, table):
    assert "every column" in table().probe() and rows(db) == []
    with pytest.raises(LisbridgeError, match="no column 'c_report'"):
        table("report").probe()
    calls = table(table="later")
    with pytest.raises(Unreachable, match="later"):
        calls.send(REPORT)
    db.execute("ALTER TABLE calls RENAME TO later")
    assert calls.send(REPORT).answer == b"inserted"


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_a_locked_row_times_out_and_is_written_later(db, table):
    (calls := table(timeout="2s")).send(REPORT)
    with db.engine.begin() as other, pytest.raises((Unanswered, Unreachable)):
        other.exec_driver_sql("SELECT * FROM calls FOR UPDATE")
        calls.send(CORRECTION)
    calls.send(RETRACTION)
    assert rows(db) == [(None, "withdrawn")]


@on_every_lis
def test_a_repeat_waits_for_a_commit_that_is_slow(db, table):
    calls = table()
    with ThreadPoolExecutor(1) as pool, calls.lis.connect() as slow:
        ResultTable(calls.settings, slow).write(slow, REPORT)
        repeat = pool.submit(calls.send, REPORT)
        assert not wait([repeat], 0.5).done
        slow.commit()
    assert repeat.result().answer == b"updated" and len(rows(db)) == 1


def test_a_row_must_say_whose_it_is(table):
    with pytest.raises(ValidationError, match="`test` or `case`"):
        table(columns={"specimen": "a", "label": "b"})


@on_every_lis
def test_the_probe_names_a_column_that_a_new_row_needs(db, table):
    db.execute(
        "ALTER TABLE calls ADD COLUMN site VARCHAR(9) NOT NULL DEFAULT 'A'",
        "CREATE TABLE strict (c_specimen TEXT, c_test TEXT, c_label TEXT, made_by TEXT NOT NULL)",
    )
    assert table().probe().endswith("has every column")
    keys = {"table": "strict", "columns": {p: f"c_{p}" for p in ("specimen", "test", "label")}}
    assert "also needs made_by" in table(**keys).probe()
    assert table(**keys, fixed={"made_by": "lisbridge"}).probe().endswith("has every column")
