"""A watched folder. A file is read once it is whole, and moved to `done/` once it is stored."""

import os
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path
from typing import BinaryIO

from pydantic import Field

from lisbridge.errors import LisbridgeError
from lisbridge.pipeline.receive import Incoming, receive
from lisbridge.settings.fields import Duration
from lisbridge.sources.base import Poller, PollerSettings
from lisbridge.store.database import Database

MOST_BYTES = 256 << 20
BATCH, BATCH_BYTES = 200, 8 << 20
UNFINISHED = (".tmp", ".part", ".partial", ".filepart", ".crdownload")


class FolderSettings(PollerSettings):
    path: Path = Field(description="The folder to watch.")
    settle: Duration = Field(timedelta(seconds=2), description="How long a file must lie still.")


class FolderSource(Poller):
    name = "folder"
    settings_type = FolderSettings
    settings: FolderSettings

    def __init__(self, source: str, settings: FolderSettings, database: Database) -> None:
        super().__init__(source, settings, database)
        # By our own clock, since a copy may keep the original's time.
        self.since: dict[tuple[int, str, int], float] = {}

    @classmethod
    def probe(cls, settings: FolderSettings) -> str:
        folder = settings.path if settings.path.exists() else settings.path.parent
        if not os.access(folder, os.R_OK | os.W_OK):
            raise LisbridgeError(f"{folder} is missing, or this user cannot write to it.")
        return f"{folder} can be read and written"

    def poll(self) -> bool:
        done = self.settings.path / "done"
        self.settings.path.mkdir(exist_ok=True)
        done.mkdir(exist_ok=True)
        taken, size, refusal = [], 0, None
        for path in self.settled():
            try:
                message = self.take(path)
            except OSError as error:
                refusal = error.strerror
                continue
            if message:
                taken.append((path, message))
                size += len(message.body)
            if len(taken) == BATCH or size > BATCH_BYTES:
                break
        if taken:
            with self.database.write() as tx:
                ids = [receive(tx, message) for _, message in taken]
            for message_id, (path, _) in zip(ids, taken, strict=True):
                self.move(path, done / f"{message_id}-{path.name[-100:]}")
        elif refusal:
            raise LisbridgeError(f"A file in {self.settings.path} cannot be read: {refusal}.")
        return bool(taken)

    def settled(self) -> list[Path]:
        """Oldest first, those whose size and time have not changed for a while."""
        now, states = time.monotonic(), []
        for entry in os.scandir(self.settings.path):
            passing = entry.name.startswith((".", "~$")) or entry.name.lower().endswith(UNFINISHED)
            if entry.is_file() and not passing:
                states.append((entry.stat().st_mtime_ns, entry.name, entry.stat().st_size))
        self.since = {state: self.since.get(state, now) for state in sorted(states)}
        still = self.settings.settle.total_seconds()
        return [
            self.settings.path / name
            for (_, name, size), since in self.since.items()
            if now - since >= still * (1 if size else 30)  # an empty file is often a placeholder
        ]

    def take(self, path: Path) -> Incoming | None:
        with path.open("rb") as file:
            if has_writer(file):
                return None
            if path.stat().st_size > MOST_BYTES:
                problem = f"The file is over the limit of {MOST_BYTES >> 20} MiB. It lies in done/."
                return Incoming(self.source, path.name, b"", problem)
            return Incoming(self.source, path.name, file.read())

    def move(self, path: Path, target: Path) -> None:
        """A file that was replaced while we stored it stays, to be read again."""
        found = path.stat()
        if (found.st_mtime_ns, path.name, found.st_size) in self.since:
            path.rename(target)


def has_writer(file: BinaryIO) -> bool:
    """Linux grants no read lease while a file is open for writing, however long a copy stalls."""
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # the default, SIGIO, would end us
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
