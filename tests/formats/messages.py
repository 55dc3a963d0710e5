"""Made-up messages and reports, and ways to damage them."""

from datetime import UTC, datetime

from hypothesis import strategies as st
from msgspec.structs import replace

from lisbridge.records import Order, Patient, Report, Status

REPORT = Report(
    id="R1",
    case="C1",
    version=1,
    issued=datetime(2027, 1, 2, 3, 4, 5, tzinfo=UTC),
    status=Status.FINAL,
    lab="Example Pathology",
    assay="renal",
    title="Renal subtype",
    specimen="00123",
    patient=Patient("P1", "HOSP", "TEST", "PATIENT", "1970-02-03", "F"),
    order=Order("RENAL", "PL1"),
    collected=datetime(2027, 1, 1, 8, tzinfo=UTC),
    label="clear_cell",
    score=-4.709,
    reason="Above the threshold.",
    previous=None,
    model="made-up",
    model_digest="ab" * 32,
    plugin="renal-subtype",
    plugin_version="1.0",
    labels=("clear_cell", "papillary"),
    intended_use="Research use.",
    signer=None,
)


def report(**changes):
    return replace(REPORT, **changes)


def segment(name, **fields):
    """segment("OBR", f3="S1") is OBR|||S1. An ASTM record's type is its own first field."""
    values = {int(key[1:]): value for key, value in fields.items()}
    first = 2 if len(name) == 1 else 1
    return "|".join([name, *(values.get(n, "") for n in range(first, max(values) + 1))])


def obx(value="5", status="F", code="K", kind="NM", unit="", flag=""):
    return f"OBX|1|{kind}|{code}||{value}|{unit}||{flag}|||{status}"


def hl7(*segments, kind="ORU^R01", mode="P", time="20270102030405", sender="LAB", charset=""):
    header = f"MSH|^~\\&|{sender}|HERE|BRIDGE|THERE|{time}||{kind}|7|{mode}|2.5.1||||||{charset}"
    return "".join(f"{line}\r" for line in (header, *segments))


def astm(*records, sender="", mode="P"):
    header = f"H|\\^&|||{sender}|||||||{mode}|1|20270102030405"
    return "".join(f"{line}\r" for line in (header, *records, "L|1|N"))


def result(value="5", status="F", code="^^^K", unit="", flag=""):
    return f"R|1|{code}|{value}|{unit}||{flag}||{status}"


def fed(machine, data, size):
    events = [e for at in range(0, len(data), size) for e in machine.feed(data[at : at + size])]
    return events + machine.close()


@st.composite
def damaged(draw, data):
    marks = st.sampled_from([bytes([b]) for b in b'|^~\\&\r\n"{}[]:,0\x02\x03\x04\x05\x17\xff'])
    for _ in range(draw(st.integers(1, 4))):
        at = draw(st.integers(0, len(data)))
        data = (
            data[:at] + draw(marks | st.binary(max_size=3)) + data[at + draw(st.integers(0, 9)) :]
        )
    return data
