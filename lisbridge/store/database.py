"""The lab's database: its connections and its locks."""

import threading
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy import Connection, Engine, Table, create_engine, event, make_url
from sqlalchemy.exc import DBAPIError

from lisbridge.errors import LisbridgeError
from lisbridge.store.transaction import Reader, Writer

SERVICE = "lisbridge"
LOCK_SPACE = 0x6C697362  # keeps our advisory locks apart from other programs'


class Unavailable(LisbridgeError):
    """The database failed, and the transaction may not have been stored."""


class Database:
    def __init__(self, url: str) -> None:
        parsed = make_url(url)
        self.file = Path(parsed.database or "") if parsed.get_backend_name() == "sqlite" else None
        self.engine = sqlite_engine(self.file) if self.file else postgresql_engine(url)
        self._turn = threading.Lock()
        self._writer: Connection | None = None
        self._watchers: dict[Table, list[threading.Event]] = defaultdict(list)

    def close(self) -> None:
        self._drop_writer()
        self.engine.dispose()

    @contextmanager
    def read(self) -> Iterator[Reader]:
        with explained(), self.engine.connect() as connection:
            snapshot = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
            connection.exec_driver_sql("BEGIN" if self.file else snapshot)
            yield Reader(connection)

    @contextmanager
    def write(self, actor: str = SERVICE) -> Iterator[Writer]:
        """Writers take turns, across threads, processes and machines. Keep the turn short."""
        with self._turn, explained():
            connection = self._writer = self._writer or self.engine.connect()
            try:
                self.lock_chain(connection)
                writer = Writer(connection, actor)
                yield writer
                writer.flush()
                connection.commit()
            except BaseException:
                self._drop_writer()
                raise
        for table in writer.touched:
            for watcher in self._watchers.get(table, ()):
                watcher.set()

    def lock_chain(self, connection: Connection) -> None:
        advisory = f"SELECT pg_advisory_xact_lock({LOCK_SPACE}, 0)"
        connection.exec_driver_sql("BEGIN IMMEDIATE" if self.file else advisory)

    def _drop_writer(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            writer.invalidate()
            writer.close()

    def watch(self, table: Table) -> threading.Event:
        """An event that is set whenever this process adds rows to the table."""
        self._watchers[table].append(watcher := threading.Event())
        return watcher

    @contextmanager
    def exclusive(self, job: str) -> Iterator[bool]:
        """Whether this machine may do the job now. SQLite has one service; see `sole_service`."""
        if self.file:
            yield True
            return
        lock = f"SELECT pg_try_advisory_xact_lock({LOCK_SPACE}, {zlib.crc32(job.encode()) >> 1})"
        with explained(), self.engine.connect() as connection:
            yield bool(connection.exec_driver_sql(lock).scalar())

    @contextmanager
    def sole_service(self) -> Iterator[bool]:
        """Whether this process may run the pipeline. On PostgreSQL, any number may."""
        if not self.file:
            yield True
            return
        lock = FileLock(f"{self.file.resolve()}-lock", timeout=0, mode=0o600)
        try:
            held = lock.acquire()
        except Timeout:
            yield False
        else:
            with held:
                yield True


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        # The lines after the first can quote a row.
        first_line = str(error.orig).partition("\n")[0]
        raise Unavailable(f"The database failed: {first_line}") from error


def sqlite_engine(file: Path) -> Engine:
    if not file.exists():
        file.touch(mode=0o600)  # SQLite gives its journal the same permissions
    engine = create_engine(
        f"sqlite:///{file}",
        connect_args={"isolation_level": None, "timeout": 30},  # we say BEGIN ourselves
        hide_parameters=True,
        max_overflow=-1,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute("PRAGMA synchronous=FULL")

    return engine


def postgresql_engine(url: str) -> Engine:
    try:
        return create_engine(
            make_url(url).set(drivername="postgresql+psycopg"),
            connect_args={"connect_timeout": 10},
            hide_parameters=True,
            max_overflow=-1,
            pool_size=10,
            pool_pre_ping=True,
        )
    except ImportError as error:
        raise LisbridgeError("PostgreSQL needs lisbridge's `postgresql` extra.") from error
