"""Polls a table, view or query of the LIS.

A poll copies whole specimens into a snapshot: those that changed lately or, to reconcile, all of
them. Each is compared with what was taken in before, and the difference is stored as messages.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from hashlib import blake2b
from itertools import islice
from typing import Any, TypeVar

import msgspec
from sqlalchemy import Connection

from lisbridge.errors import LisbridgeError
from lisbridge.pipeline.receive import Incoming, receive
from lisbridge.sources.base import Poller
from lisbridge.sources.sql_changes import Comparison, Known
from lisbridge.sources.sql_message import Polled, Row
from lisbridge.sources.sql_settings import SqlSettings
from lisbridge.sources.sql_table import Condition, LisTable
from lisbridge.sources.sql_window import Window
from lisbridge.store import polling
from lisbridge.store.database import Database
from lisbridge.store.lis import Lis, LisFailure, Watch
from lisbridge.store.snapshot import Snapshot

T = TypeVar("T")
Specimens = dict[str, list[bytes]]  # with their rows as JSON

BATCH_ROWS = 2000
IN_LIST = 500
# Reconciliations take up to a hundredth of the time, so a small table gets them often.
REST, LEAST_REST = 100, 5.0
UNDATED = (
    "The row was there at the first poll with no time of change, so it may be older than "
    "`since`. Reprocess it if it is to be classified."
)

encode = msgspec.json.Encoder().encode
decode_row = msgspec.json.Decoder(Row).decode
decode_known = msgspec.json.Decoder(list[Known]).decode


class SqlSource(Poller):
    name = "sql"
    settings_type = SqlSettings
    settings: SqlSettings

    def __init__(self, source: str, settings: SqlSettings, database: Database) -> None:
        super().__init__(source, settings, database)
        self.lis = Lis(settings.url, settings.timeout.total_seconds(), read_only=True)
        self.table = LisTable(settings)
        self.window = Window(self.table)
        self.cursor = polling.Cursor(source)
        self.own_codes: frozenset[str] = frozenset()
        self.due = 0.0  # the next reconciliation
        self.vanished = 0  # specimens, if there were too many to believe

    @classmethod
    def probe(cls, settings: SqlSettings) -> str:
        table = LisTable(settings)

        def count(connection: Connection, watch: Watch) -> int:
            table.learn(connection)
            pages = table.fetch(connection, watch, table.current(), most=1000)
            return sum(bool(table.rows(values)) for page in pages for values in page)

        with closing(Lis(settings.url, settings.timeout.total_seconds(), read_only=True)) as lis:
            found = lis.run(count)
        return f"every column is there, with at least {found:,} rows since {settings.since}"

    def close(self) -> None:
        self.lis.close()

    def poll(self) -> bool:
        with self.database.read() as view:
            self.cursor = polling.cursor(view, self.source)
        try:
            if time.monotonic() >= self.due or not self.take_recent():
                self.reconcile()
        except Exception:
            self.due, self.window = 0.0, Window(self.table)  # it has seen what was not stored
            if not self.lis.closed:
                raise
        if self.vanished:
            raise LisbridgeError(
                f"{self.vanished:,} specimens have vanished from the LIS at once, and none was "
                "withdrawn. Raise `most_deleted` to withdraw them, or lower `withdraw_within` if "
                "they were archived."
            )
        return False

    def take_recent(self) -> bool:
        """False if only a reconciliation can tell what has changed."""
        window = self.window
        touched = self.lis.run(window.look)
        if touched is None and window.floor != window.latest:
            # A bulk load fills the overlap. Look only past it, and reconcile for late commits.
            window.floor = window.latest
            self.due = min(self.due, time.monotonic() + self.settings.overlap.total_seconds())
            touched = self.lis.run(window.look)
        if touched is None or (touched and self.table.sample is None):
            return False
        if not touched:
            return True
        column = self.table.specimen
        named = [
            column.in_(some) for some in chunks((s for s in touched if s is not None), IN_LIST)
        ]
        with closing(self.copy(named + [column.is_(None)] * (None in touched))) as snapshot:
            with self.database.read() as view:
                for keys in chunks(snapshot.keys(), BATCH_ROWS):
                    if not all(map(snapshot.has_specimen, polling.owners(view, self.source, keys))):
                        return False  # a row has left a specimen that is not in the snapshot
            self.store_changes(snapshot)
        return True

    def reconcile(self) -> None:
        began = time.monotonic()
        with self.database.read() as view:
            self.own_codes = polling.own_codes(view)
        self.lis.run(lambda connection, _: self.table.learn(connection))
        self.window.begin()
        with closing(self.copy([self.table.current()], whole=True)) as snapshot:
            self.store_changes(snapshot)
            self.store_vanished(snapshot)
        if not self.cursor.begun:
            with self.database.write() as tx:
                self.cursor = polling.advance(tx, self.cursor, begun=1)
        rest = max(LEAST_REST, REST * (time.monotonic() - began))
        self.due = time.monotonic() + min(rest, self.settings.reconcile.total_seconds())

    def copy(self, parts: Sequence[Condition], whole: bool = False) -> Snapshot:
        """All of a specimen's rows come from one statement, so no commit is seen by halves."""
        snapshot, table, window = Snapshot(), self.table, self.window

        def work(connection: Connection, watch: Watch) -> Snapshot:
            for part in parts:
                for page in table.fetch(connection, watch, part, *[table.current()] * (not whole)):
                    snapshot.add(self.entries(page))
                    if whole:
                        window.note([values[-1] for values in page], whole=True)
            return snapshot

        return self.lis.run(work)

    def entries(self, page: Sequence[Any]) -> Iterator[tuple[str, str, bytes]]:
        for values in page:
            for row in self.table.rows(values):
                if row.code.casefold() not in self.own_codes:
                    # As the LIS spells it: asked for "S1", it does not give the rows of " S1".
                    spelled = str(values[0]) if row.specimen else f" row {row.key}"
                    yield storable(spelled), storable(row.key), encode(row)

    def store_changes(self, snapshot: Snapshot) -> None:
        for batch in batches(snapshot):
            with self.database.read() as view:
                known = polling.digests(view, self.source, list(batch))
            changed = {
                name: rows for name, rows in batch.items() if digest(rows) != known.get(name)
            }
            self.store(changed, snapshot)

    def store_vanished(self, snapshot: Snapshot) -> None:
        oldest = Comparison(self.settings, snapshot.has_key).oldest
        recent, count = [], 0
        for page in self.known_specimens():
            gone = {
                name: taken for name, had, taken in page if had and not snapshot.has_specimen(name)
            }
            self.store({name: [] for name, taken in gone.items() if taken <= oldest}, snapshot)
            names = [name for name, taken in gone.items() if taken > oldest]
            if (count := count + len(names)) <= self.settings.most_deleted:
                recent += names
        self.vanished = count if count > len(recent) else 0
        for names in chunks([] if self.vanished else recent, IN_LIST):
            self.store({name: [] for name in names}, snapshot)

    def known_specimens(self) -> Iterator[Sequence[tuple[str, bytes, int]]]:
        after = ""
        while True:
            with self.database.read() as view:
                if not (page := polling.specimens_after(view, self.source, after)):
                    return
            yield page
            after = page[-1][0]

    def store(self, specimens: Specimens, snapshot: Snapshot) -> None:
        """The messages, and what they leave to remember, in one transaction."""
        if self.lis.closed:
            raise LisFailure("The service is stopping.")
        if not specimens:
            return
        with self.database.read() as view:
            bodies = polling.bodies(view, self.source, list(specimens))
        comparison = Comparison(self.settings, lambda key: snapshot.has_key(storable(key)))
        messages: list[Incoming] = []
        keys: dict[str, str] = {}
        states = []
        for name, encoded in specimens.items():
            rows = list(map(decode_row, encoded))
            after, news = comparison.compare(decode_known(bodies.get(name, b"[]")), rows)
            messages += map(self.incoming, news)
            states.append((name, digest(encoded), comparison.now, encode(after)))
            keys |= {storable(row.key): name for row in rows if row.specimen}
        with self.database.write() as tx:
            self.cursor = polling.advance(tx, self.cursor, self.cursor.begun)
            for message in messages:
                receive(tx, message)
            for state in states:
                tx.add(polling.polled_specimens, self.source, *state)
            for key, name in keys.items():
                tx.add(polling.polled_keys, self.source, key, name)

    def incoming(self, message: Polled) -> Incoming:
        undated = not (self.cursor.begun or any(row.changed for row in message.rows))
        name = f"Row {message.rows[0].key}"
        return Incoming(self.source, name, encode(message), UNDATED if undated else "")


def batches(snapshot: Snapshot) -> Iterator[Specimens]:
    batch: Specimens = {}
    size = 0
    for specimen, rows in snapshot.specimens():
        batch[specimen] = rows
        if (size := size + len(rows)) >= BATCH_ROWS:
            yield batch
            batch, size = {}, 0
    yield batch


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, size)), [])


def digest(rows: list[bytes]) -> bytes:
    return blake2b(b"".join(rows), digest_size=16).digest() if rows else b""


def storable(name: str) -> str:
    """Fit for an index of any database."""
    return name if len(name) < 200 and name.isprintable() else digest([encode(name)]).hex()
