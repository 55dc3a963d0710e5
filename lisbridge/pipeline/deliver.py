"""Stage 6: one destination's reports go out, at least once and in order for each specimen."""

import time
import zlib
from typing import NamedTuple, Protocol

from lisbridge import clock
from lisbridge.errors import LisbridgeError
from lisbridge.pipeline.lab import Lab
from lisbridge.pipeline.receive import tidy
from lisbridge.pipeline.report import reports
from lisbridge.records import Report
from lisbridge.store import outbox
from lisbridge.store.outbox import Parcel
from lisbridge.store.tables import deliveries
from lisbridge.store.tables import outbox as outbox_table
from lisbridge.store.transaction import Writer

BATCH = 200
BATCH_SECONDS = 1.0  # a slow LIS must not keep what it has taken off the record for long
FIRST_PAUSE = 0.25


class Unreachable(LisbridgeError):
    """The destination is down. That is no fault of the report."""


class Unanswered(LisbridgeError):
    """The report went out, and no valid answer came. It is tried for ever."""


class Rejected(LisbridgeError):
    """The destination refuses this report. It is tried a few times, then set aside."""


class Receipt(NamedTuple):
    sent: bytes
    answer: bytes


class Sender(Protocol):
    def send(self, report: Report) -> Receipt: ...
    def close(self) -> None: ...


class Deliver:
    def __init__(self, lab: Lab, name: str, sender: Sender) -> None:
        self.lab = lab
        self.name = name
        self.sender = sender
        self.settings = lab.settings.destinations[name]
        self.outages = 0
        self.paused_until = 0.0

    def close(self) -> None:
        self.sender.close()

    def step(self) -> bool:
        if time.monotonic() < self.paused_until:
            return False
        with self.lab.database.read() as view:
            due = outbox.next_due(view, self.name, clock.now(), BATCH)
            # One for each specimen: what a crash makes us repeat then never follows its correction.
            parcels = sorted({parcel.specimen: parcel for parcel in reversed(due)}.values())
            built = reports(view, self.lab, [parcel.report_id for parcel in parcels])
        if not parcels:
            return False

        outcomes: dict[Parcel, Receipt | LisbridgeError] = {}
        deadline = time.monotonic() + BATCH_SECONDS
        for parcel in parcels:
            outcomes[parcel] = self.attempt(built[parcel.report_id])
            if (now := time.monotonic()) > deadline or now < self.paused_until:
                break

        with self.lab.database.write() as tx:
            taken = [p.report_id for p, outcome in outcomes.items() if isinstance(outcome, Receipt)]
            queued = outbox.still_queued(
                tx, self.name, [p.report_id for p in outcomes if p.report_id not in taken]
            )
            outbox.mark_delivered(tx, self.name, taken)
            for parcel, outcome in outcomes.items():
                report = built[parcel.report_id]
                about = (
                    report.specimen,
                    report.patient.id if report.patient else None,
                    report.assay,
                )
                if isinstance(outcome, Receipt):
                    tx.record(
                        "delivered", deliveries, (parcel.report_id, self.name, *outcome), *about
                    )
                elif parcel.report_id in queued:
                    self.failed(tx, parcel, outcome, about)
        return True

    def attempt(self, report: Report) -> Receipt | LisbridgeError:
        try:
            sent, answer = self.sender.send(report)
        except Rejected as rejection:
            return rejection
        except Unreachable as outage:
            self.paused_until = time.monotonic() + self.pause(self.outages)
            self.outages += 1
            return outage
        except Exception as error:
            self.paused_until = time.monotonic() + FIRST_PAUSE
            return error if isinstance(error, Unanswered) else Unanswered(repr(error))
        self.outages = 0
        return Receipt(zlib.compress(sent, 1, 12), answer)

    def failed(
        self, tx: Writer, parcel: Parcel, error: LisbridgeError, about: tuple[str, str | None, str]
    ) -> None:
        after = parcel._replace(error=tidy(str(error)))
        if not isinstance(error, Unreachable):
            due = tx.at + int(self.pause(parcel.attempts) * clock.SECOND)
            last = isinstance(error, Rejected) and parcel.attempts + 1 >= self.settings.attempts
            after = after._replace(attempts=parcel.attempts + 1, due=None if last else due)
        tx.add(outbox_table, *after)
        if after.due is None or after.error != parcel.error:
            kind = "undeliverable" if after.due is None else "delivery_failed"
            tx.log(kind, *about, report=parcel.report_id, destination=self.name, reason=after.error)

    def pause(self, failures: int) -> float:
        return min(
            FIRST_PAUSE * 2.0 ** min(failures, 30), self.settings.longest_pause.total_seconds()
        )
