"""The baseline: the same job done the plain way, with python-hl7 and the ORM.

A row for each observation, SQLite in WAL mode with synchronous=FULL, one commit to store and
classify, and one to mark the result as sent. Run as: FILE PORT LIS_PORT.
"""

import asyncio
import sys

import hl7
from hl7.mllp import HL7StreamReader, HL7StreamWriter, open_hl7_connection, start_hl7_server
from sqlalchemy import ForeignKey, create_engine, event
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship

from lisbridge.assay import Case
from lisbridge.assay.registry import find_assay


class Base(DeclarativeBase):
    id: Mapped[int] = mapped_column(primary_key=True)


class Observation(Base):
    __tablename__ = "observations"
    message_id: Mapped[int] = mapped_column(ForeignKey("messages.id"))
    code: Mapped[str]
    value: Mapped[float]


class Message(Base):
    __tablename__ = "messages"
    raw: Mapped[str]
    specimen: Mapped[str] = mapped_column(index=True)
    label: Mapped[str | None]
    sent: Mapped[bool] = mapped_column(default=False)
    observations: Mapped[list[Observation]] = relationship()


class Event(Base):
    __tablename__ = "events"
    text: Mapped[str]


async def serve(file: str, port: int, lis_port: int) -> None:
    engine = create_engine(f"sqlite:///{file}")
    pragmas = "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL"
    event.listen(engine, "connect", lambda connection, _: connection.executescript(pragmas))
    Base.metadata.create_all(engine)
    plugin = find_assay("renal-subtype")
    assay = plugin.bind(plugin.find_model("published-microarray"))
    outbox: asyncio.Queue[Message] = asyncio.Queue()

    def store(message: hl7.Message) -> Message:
        values = {str(obx[3][0][0]): float(str(obx[5])) for obx in message.segments("OBX")}
        [call] = assay.classify([Case({i.name: values[f"hsa-{i.name}"] for i in assay.inputs()})])
        row = Message(raw=str(message), specimen=str(message.segment("OBR")[3]), label=call.label)
        row.observations = [Observation(code=code, value=value) for code, value in values.items()]
        with Session(engine, expire_on_commit=False) as session, session.begin():
            session.add_all([row, Event(text=f"classified {row.specimen}")])
        return row

    async def receive(reader: HL7StreamReader, writer: HL7StreamWriter) -> None:
        try:
            while True:
                message = await reader.readmessage()
                outbox.put_nowait(store(message))
                writer.writemessage(message.create_ack())
                await writer.drain()
        except asyncio.IncompleteReadError:
            writer.close()

    server = await start_hl7_server(receive, "127.0.0.1", port)
    reader, writer = await open_hl7_connection("127.0.0.1", lis_port)
    print("ready", flush=True)
    async with server:
        while row := await outbox.get():
            report = (
                f"MSH|^~\\&|PLAIN|LAB|||20270102120000||ORU^R01|{row.id}|P|2.5.1\r"
                f"OBR|1||{row.specimen}\rOBX|1|CWE|renal||{row.label}||||||F\rSPM|1|{row.specimen}"
            )
            writer.writemessage(hl7.parse(report))
            await reader.readmessage()
            with Session(engine) as session, session.begin():
                session.get_one(Message, row.id).sent = True


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
