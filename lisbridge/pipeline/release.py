"""Stage 5: a call goes out by itself only if nothing holds it. A stale report is retracted."""

from collections.abc import Iterable

from msgspec.structs import replace

from lisbridge.assay import Call
from lisbridge.pipeline.assemble import Assembly
from lisbridge.pipeline.controls import Controls
from lisbridge.pipeline.standing import not_validated, standing
from lisbridge.records import Status
from lisbridge.settings.load import Entry
from lisbridge.store import cases, outbox
from lisbridge.store.bodies import CaseRow, CaseState, Release
from lisbridge.store.tables import outbox as outbox_table
from lisbridge.store.tables import reports
from lisbridge.store.transaction import Writer, to_json


class Gate:
    """What stands in the way of auto-release, read in the transaction that releases."""

    def __init__(self, tx: Writer, entry: Entry, premises: dict[int, CaseRow]) -> None:
        self.premises = premises
        self.validated = standing(tx, entry.assay)
        self.general = [
            f"Auto-release is suspended: {reason}"
            for assay, reason in cases.suspended(tx).items()
            if assay in (entry.name, cases.EVERY_ASSAY)
        ]
        if entry.settings.release == "review":
            self.general.append("Every call of this assay is reviewed.")
        self.good_since = 0  # an input from an earlier message has seen QC out of order
        if qc := entry.settings.qc:
            controls = Controls(tx, entry, qc)
            controls.catch_up(tx)
            problems = controls.problems(tx.at).values()
            self.general += [problem.text for problem in problems] + controls.unknowns(tx)
            self.good_since = 0 if problems else controls.ledger.good_since

    def holds(self, assembly: Assembly, call: Call, overruled: bool) -> tuple[str, ...]:
        holds = []
        if not call.confident:
            holds.append("The call is ambiguous." if call.label else "There is no call.")
        holds += assembly.doubts
        if overruled:
            holds.append("A reviewer overruled the earlier call.")
        if (premise := self.premises.get(assembly.episode)) and premise.state == CaseState.HELD:
            holds.append(f"It rests on a call of {premise.assay} that was not yet released.")
        for platform in assembly.platforms:
            if problem := (self.validated.get(platform) or not_validated(platform)).problem:
                holds.append(problem)
        if self.good_since and any(s.message_id < self.good_since for s in assembly.origins):
            holds.append("QC was not in order when its inputs arrived, or at some time since.")
        return (*holds, *self.general)


class Releaser:
    """Issues the reports of some cases of one assay, and queues them for its destinations."""

    def __init__(self, tx: Writer, send_to: Iterable[str], rows: Iterable[CaseRow]) -> None:
        self.tx = tx
        self.send_to = tuple(dict.fromkeys(send_to))
        self.last = outbox.fetch_reports(tx, [row.report_id for row in rows if row.report_id])

    def overruled(self, row: CaseRow | None) -> bool:
        return bool(row and row.report_id and self.last[row.report_id].content.overruled)

    def send(self, row: CaseRow, content: Release, signature_id: int | None = None) -> CaseRow:
        """Reports the row's label: as final, or as a correction of whatever went before."""
        status = Status.CORRECTED if row.report_id else Status.FINAL
        kind = "released" if signature_id else "auto_released"
        return self.issue(kind, row, (row.call_id, signature_id, status.value, row.label), content)

    def retract(self, row: CaseRow) -> CaseRow:
        """Refers to the old call, so that it reaches the patient and order that had the result."""
        last = self.last[row.report_id or 0]
        if last.status == Status.WITHDRAWN:
            return row
        why = {
            CaseState.HELD.value: "its inputs changed, and the new call awaits review",
            CaseState.WAITING.value: f"it now waits for {row.note}",
            # Its own note would name the other patient.
            CaseState.STOPPED.value: "the specimen's identity is in doubt",
        }.get(row.state, row.note)
        content = Release(reason=f"Retracted: {why}.", overruled=last.content.overruled)
        return self.issue(
            "retracted", row, (last.call_id, None, Status.WITHDRAWN.value, None), content
        )

    def issue(
        self, kind: str, row: CaseRow, values: tuple[int | str | None, ...], content: Release
    ) -> CaseRow:
        content = replace(content, destinations=self.send_to)
        if last := self.last.get(row.report_id or 0):
            content = replace(
                content,
                # Whoever had the last report gets this one, even after leaving `send_to`.
                destinations=tuple(dict.fromkeys(self.send_to + last.content.destinations)),
                version=last.content.version + 1,
                case=last.content.case or last.control_id,
                previous=last.content.previous if last.status == Status.WITHDRAWN else last.label,
            )
        report_id = self.tx.record(
            kind, reports, (*values, to_json(content)), row.specimen, row.patient, row.assay
        )
        for destination in content.destinations:
            self.tx.add(outbox_table, *outbox.Parcel(destination, report_id, row.specimen))
        return row._replace(report_id=report_id)
