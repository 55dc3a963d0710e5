"""What the TCP listeners share: the socket, and the limits on who may hold it open."""

import asyncio
import logging
from abc import abstractmethod
from typing import Any

from pydantic import Field

from lisbridge.errors import LisbridgeError
from lisbridge.pipeline.receive import GroupCommit
from lisbridge.settings.fields import Port
from lisbridge.settings.sections import SourceSettings
from lisbridge.sources.base import Listener

log = logging.getLogger(__name__)


class ListenerSettings(SourceSettings):
    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: Port = Field(description="The port to listen on.")


class TcpListener(Listener):
    settings: ListenerSettings

    @abstractmethod
    async def converse(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, peer: str
    ) -> None: ...

    async def start(self, inbox: GroupCommit) -> None:
        self.inbox = inbox
        self.conversations: set[asyncio.Task[Any] | None] = set()
        host, port = self.settings.host, self.settings.port
        try:
            self.server = await asyncio.start_server(self.connected, host, port)
        except OSError as error:
            raise LisbridgeError(f"The source {self.source} cannot listen: {error}") from error

    async def connected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.conversations.add(task := asyncio.current_task())
        try:
            await self.converse(reader, writer, writer.get_extra_info("peername")[0])
        except (OSError, LisbridgeError) as error:
            log.warning("%s closed a connection: %s", self.source, error)
        except asyncio.CancelledError:
            pass
        finally:
            self.conversations.discard(task)
            writer.close()

    async def stop(self) -> None:
        self.server.close()
        tasks = [task for task in self.conversations if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks)
