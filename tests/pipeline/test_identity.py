"""Whose specimen it is, and which order and specimens make a case."""

import hl7
import pytest

from lisbridge import clock
from tests.bench import CLEAR_CELL, MIRNAS, PAPILLARY, on_both_databases, oru

pytestmark = on_both_databases

HALF = dict(list(CLEAR_CELL.items())[:3])
REST = dict(list(CLEAR_CELL.items())[3:])


def order(specimen, patient="P1", action="NW", placer="O1", collected=""):
    return (
        f"MSH|^~\\&|LIS|LAB|LISBRIDGE|LAB|20270102||ORM^O01|{placer}{action}|P|2.5.1\r"
        f"PID|1||{patient}\rORC|{action}|{placer}\rOBR|1|{placer}|{specimen}|SUBTYPE|||{collected}\r"
    ).encode()


@pytest.mark.parametrize("patients", [("P1", "P2"), ("P1^^^EAST", "P1^^^WEST")])
def test_two_patients_stop_the_case(bench, patients):
    bench.validate().send(
        oru("S1", HALF, patient=patients[0]), oru("S1", REST, patient=patients[1])
    )
    [result] = bench.results()
    assert (result.label, result.state, bench.sent) == (None, "stopped", [])
    assert "two patients" in result.reason


def test_a_second_patient_retracts_from_the_first(bench):
    bench.validate().send(oru("S1", CLEAR_CELL), oru("S1", CLEAR_CELL, patient="OTHER"))
    assert [report.status for report in bench.sent] == ["F", "W"]
    assert hl7.parse(bench.lis.messages[1].decode())["PID.F3"] == "P1"
    assert b"OTHER" not in bench.lis.messages[1]


def test_a_file_with_no_patient_joins_its_case(bench):
    bench.validate().send(oru("00123", HALF))
    rows = "".join(f"00123,{code},{value}\n" for code, value in REST.items())
    bench.send(f"specimen,code,value\n{rows}".encode(), source="drop", name="rest.csv")
    assert bench.sent == [("00123", "clear_cell", "F")]
    assert bench.results()[0].patient == "P1"


def test_an_id_collected_a_year_later_is_a_new_specimen(bench):
    bench.validate().send(oru("S1", CLEAR_CELL, collected="20260101"))
    bench.send(oru("S1", PAPILLARY, patient="P2", collected="20270101"))
    assert bench.sent == [("S1", "clear_cell", "F"), ("S1", "papillary", "F")]


def test_a_year_later_only_the_same_patients_correction_joins(bench, monkeypatch):
    bench.validate().send(oru("S1", CLEAR_CELL), oru("S2", HALF))
    later = clock.now() + 365 * 86400 * clock.SECOND
    monkeypatch.setattr(clock, "now", lambda: later)
    bench.send(oru("S1", PAPILLARY, "C"), oru("S2", REST))
    assert bench.sent == [("S1", "clear_cell", "F"), ("S1", "papillary", "C")]
    assert [item.name for item in bench.status("waiting")] == ["S2", "S2"]


def test_namespaces_keep_ids_apart(bench):
    bench.config["sources"]["drop"]["namespace"] = "research"
    bench.validate().send(oru("S1", HALF))
    bench.send(oru("S1", REST), source="drop")
    assert (bench.sent, len(bench.status("waiting"))) == ([], 2)


@pytest.mark.parametrize("processing", ["Q", "T", "D"])
def test_control_and_training_messages_are_no_patients(bench, processing):
    bench.validate().send(oru("S1", CLEAR_CELL, processing=processing))
    assert (bench.results(), bench.status("unreadable")) == ([], [])


def test_an_id_that_no_database_could_hold_is_refused_and_blocks_nothing(bench):
    bench.validate().store(
        oru("S\0", CLEAR_CELL), oru("S" * 5000, CLEAR_CELL), oru("S3", CLEAR_CELL)
    )
    bench.drain()
    assert (len(bench.status("unreadable")), bench.sent) == (2, [("S3", "clear_cell", "F")])


def test_an_assay_limited_to_orders_follows_its_order(bench):
    bench.config["assays"]["renal"]["orders"] = ["subtype"]
    bench.validate().send(oru("S1", CLEAR_CELL))
    assert bench.sent == []
    bench.send(order("S1"))
    assert hl7.parse(bench.lis.messages[0].decode())["OBR.F2"] == "O1"
    bench.send(order("S1", action="CA"))
    assert [report.status for report in bench.sent] == ["F", "W"]


class TestGathering:
    @pytest.fixture(autouse=True)
    def gathering(self, bench):
        bench.config["assays"]["renal"] |= {"orders": ["SUBTYPE"], "gather": "24h"}
        bench.validate()

    def test_one_patients_specimens_make_one_call_against_the_order(self, bench):
        bench.send(oru("A", HALF), order(""), oru("X", PAPILLARY, patient="P2"), oru("B", REST))
        assert bench.sent == [("O1", "clear_cell", "F")]
        bench.send(oru("B", {MIRNAS[5]: 90000}, "C"))
        assert bench.sent[1:] == [("O1", "papillary", "C")]

    def test_tubes_are_known_by_their_orders(self, bench):
        bench.send(order("A"), order("B"), oru("A", HALF, patient=""), oru("B", REST, patient=""))
        assert bench.sent == [("A", "clear_cell", "F")]

    def test_nothing_joins_from_another_patient_or_another_week(self, bench):
        bench.send(order("A", "P1^^^EAST", collected="20270102"), oru("A", HALF, patient=""))
        bench.send(oru("B", REST, patient="P1^^^WEST", collected="20270102"))
        bench.send(oru("C", REST, patient="P1^^^EAST", collected="20261220"))
        assert (bench.sent, [item.name for item in bench.status("waiting")]) == ([], ["A"])

    def test_a_second_patient_on_a_member_retracts(self, bench):
        bench.send(order("A"), oru("A", HALF), oru("B", REST), oru("B", REST, patient="P2"))
        assert [report.status for report in bench.sent] == ["F", "W"]
