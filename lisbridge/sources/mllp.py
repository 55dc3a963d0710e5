"""HL7 v2 over MLLP."""

from lisbridge.formats import hl7_ack
from lisbridge.formats.mllp import Deframer, Frame, frame
from lisbridge.sources.framed import FramedListener
from lisbridge.sources.tcp import ListenerSettings


class MllpSource(FramedListener):
    name = "mllp"
    settings_type = ListenerSettings

    def framing(self) -> Deframer:
        return Deframer()

    def judge(self, item: Frame) -> tuple[str, bytes]:
        if item.broken:  # no answer: its sender would take that for the next message's
            return item.broken, b""
        problem, answer = hl7_ack.verdict(item.body)
        return problem, frame(answer)
