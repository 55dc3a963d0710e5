"""A report as one row, for a table or a file."""

from typing import Any

from lisbridge.formats import statements
from lisbridge.records import Naming, Report


def flat(report: Report, naming: Naming) -> dict[str, Any]:
    return {
        "report": report.id,
        "case": report.case,
        "version": report.version,
        "status": report.status.value,
        "specimen": report.specimen,
        "patient": report.patient.id if report.patient else None,
        "order": (report.order.number or None) if report.order else None,
        "test": naming.test,
        "label": naming.label,
        "score": report.score,
        "reason": statements.explanation(report),
        "collected": report.collected and report.collected.astimezone(report.issued.tzinfo),
        "issued": report.issued,
        "model": statements.model(report),
        "classes": ", ".join(report.labels),
        "intended_use": report.intended_use,
        "release": statements.release(report),
    }
