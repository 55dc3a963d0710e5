"""HL7 v2 over MLLP."""

import asyncio

from lisbridge.formats import hl7_ack
from lisbridge.formats.mllp import Deframer, Frame, frame
from lisbridge.pipeline.receive import Incoming
from lisbridge.sources.tcp import ListenerSettings, TcpListener


class MllpSource(TcpListener):
    name = "mllp"
    settings_type = ListenerSettings

    async def converse(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, peer: str
    ) -> None:
        """If the database fails, the connection closes with no ACK and the sender tries again."""
        deframer = Deframer()
        try:
            while data := await reader.read(1 << 16):
                if frames := deframer.feed(data):
                    writer.write(await self.acknowledgements(frames, peer))
                    await writer.drain()
        finally:
            await self.acknowledgements(deframer.close(), peer)

    async def acknowledgements(self, frames: list[Frame], peer: str) -> bytes:
        problems = [item.broken or hl7_ack.refusal(item.body) for item in frames]
        pairs = list(zip(frames, problems, strict=True))
        for stored in [self.inbox.store(Incoming(self.source, peer, f.body, p)) for f, p in pairs]:
            await stored
        # A broken frame gets no answer: its sender would take that for the next message's.
        return b"".join(
            frame(hl7_ack.ack(item.body, "AR" if problem else "AA", problem))
            for item, problem in pairs
            if not item.broken
        )
