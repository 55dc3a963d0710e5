"""Made-up control material, and the alerts on record."""

import itertools
import json

from sqlalchemy import select

from lisbridge.store.tables import events
from tests.bench import oru

A, B = "miR-221", "miR-210"
MEANS = {"low": 1000, "high": 5000}
SD = 100
jitter = itertools.count(1)


def material(level, lot="L1", **more):
    targets = {name: {"mean": MEANS[level], "sd": SD} for name in (A, B)}
    control = {"level": level, "specimen": f"QC-{level}", "lot": lot, "targets": targets}
    return control | {"sources": ["arrays"]} | more


def with_qc(bench, *controls, **more):
    controls = list(controls) or [material("low")]
    bench.config["assays"]["renal"]["qc"] = {"controls": controls, **more}
    return bench.validate()


def control(z=0.0, level="low", lot="", values=None, specimen=None, **fields):
    """A is `z` SD from its target. B differs a little each time, so that none is a repeat."""
    number, mean = next(jitter), MEANS[level]
    values = values or {A: mean + z * SD, B: mean + (-1) ** number * number / 1000}
    message = oru(specimen or f"QC-{level}", values, patient="", **{"processing": "Q"} | fields)
    return message + (f"INV{'|' * 16}{lot}\r".encode() if lot else b"")


def trail(bench, *kinds):
    query = select(events).where(events.c.kind.in_(kinds)).order_by(events.c.id)
    with bench.lab.database.read() as view:
        return [(row.kind, json.loads(row.detail or "{}")) for row in view.rows(query)]


def alert_trail(bench):
    found = trail(bench, "alert_raised", "alert_cleared")
    return [f"{kind.removeprefix('alert_')} {detail['name']}" for kind, detail in found]
