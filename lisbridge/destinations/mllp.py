"""An ORU^R01 over MLLP. It counts as delivered only on an AA or CA for its own control id."""

import select
import socket
import time
from datetime import timedelta

from pydantic import Field

from lisbridge.destinations.base import Destination
from lisbridge.errors import Unreadable
from lisbridge.formats import hl7_ack, hl7_report
from lisbridge.formats.mllp import Deframer, frame
from lisbridge.pipeline.deliver import Receipt, Rejected, Unanswered, Unreachable
from lisbridge.records import Report
from lisbridge.settings.fields import Duration, Port
from lisbridge.settings.sections import DestinationSettings


class MllpSettings(DestinationSettings):
    host: str = Field(description="The LIS's address.")
    port: Port = Field(description="The LIS's port.")
    timeout: Duration = Field(timedelta(seconds=10), description="For each acknowledgement.")


class MllpDestination(Destination):
    name = "mllp"
    settings_type = MllpSettings
    settings: MllpSettings
    link: socket.socket | None = None

    def send(self, report: Report) -> Receipt:
        message = hl7_report.write(report, self.settings.naming(report))
        if self.link and select.select([self.link], [], [], 0)[0]:
            self.close()  # the LIS hung up while we were idle, or spoke out of turn
        self.link = self.link or self.connect()
        try:
            self.link.sendall(frame(message))
            return Receipt(message, self.acknowledgement(self.link, report.id))
        except (OSError, Unreadable) as error:
            self.close()
            raise Unanswered(f"No valid acknowledgement: {error}") from error

    def acknowledgement(self, link: socket.socket, control_id: str) -> bytes:
        deframer, deadline = Deframer(), time.monotonic() + self.settings.timeout.total_seconds()
        while time.monotonic() < deadline and (data := link.recv(1 << 16)):
            for reply in deframer.feed(data):
                if reply.broken:
                    raise Unreadable(reply.broken)
                ack = hl7_ack.read_ack(reply.body)
                if ack.control_id != control_id:
                    continue  # a late or second answer to an earlier report
                if ack.code not in ("AA", "CA"):
                    raise Rejected(f"The LIS answered {ack.code}. {ack.text}".strip())
                return reply.body
        raise ConnectionError("the LIS sent none for this report")

    def connect(self) -> socket.socket:
        address = (self.settings.host, self.settings.port)
        try:
            link = socket.create_connection(address, self.settings.timeout.total_seconds())
        except OSError as error:
            raise Unreachable(f"No connection to {address[0]}:{address[1]}: {error}") from error
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return link

    def probe(self) -> str:
        self.connect().close()
        return f"connected to {self.settings.host}:{self.settings.port}"

    def close(self) -> None:
        link, self.link = self.link, None
        if link:
            link.close()
