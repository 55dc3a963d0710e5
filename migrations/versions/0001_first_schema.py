"""The first schema, with the guards that make the record append-only.

It imports nothing of ours, so that it means the same in every later release.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

INT, BYTES = sa.BigInteger().with_variant(sa.Integer, "sqlite"), sa.LargeBinary
BYTEWISE = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
REFUSAL = "the lisbridge record is append-only"


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.execute(
            "CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql"
            f" AS $$ BEGIN RAISE EXCEPTION '{REFUSAL}'; END $$"
        )
    op.create_table(
        "events",
        key("id", INT),
        required("at", INT),
        required("kind"),
        required("actor"),
        optional("specimen", BYTEWISE),
        optional("patient"),
        optional("assay"),
        optional("detail"),
        optional("record"),
        optional("digest", BYTES),
        required("hash", BYTES),
        partial("events_actor", "actor", where="actor <> 'lisbridge'"),
        partial(
            "events_kind",
            "kind",
            where="kind NOT IN ('received', 'read', 'classified', 'auto_released', 'delivered')",
        ),
        partial("events_patient", "patient", where="specimen IS NULL AND patient IS NOT NULL"),
        partial("events_specimen", "specimen", where="specimen IS NOT NULL"),
    )
    guard("events")
    record("configurations", required("body"))
    record("models", required("digest"), required("body"), sa.Index("models_digest", "digest"))
    record("setups", required("assay"), required("model"), required("body"))
    record(
        "validations",
        required("model"),
        required("platform"),
        required("passed", INT),
        required("body"),
        required("document", BYTES),
    )
    record("messages", required("source"), required("name"), required("body", BYTES))
    record(
        "result_sets",
        required("message_id", INT),
        required("configuration_id", INT),
        required("source"),
        required("platform"),
        required("namespace"),
        required("specimen", BYTEWISE),
        optional("patient"),
        required("role"),
        optional("episode", INT),
        optional("collected", INT),
        required("body", BYTES),
        partial("result_sets_controls", "id", where="role = 'control'"),
        sa.Index("result_sets_episode", "episode"),
        sa.Index("result_sets_message", "message_id"),
        partial("result_sets_patient", "patient", where="patient IS NOT NULL"),
        sa.Index("result_sets_specimen", "specimen"),
    )
    record(
        "amendments",
        required("episode", INT),
        required("body"),
        sa.Index("amendments_episode", "episode"),
    )
    record(
        "calls",
        required("assay"),
        required("episode", INT),
        required("specimen"),
        required("setup_id", INT),
        required("configuration_id", INT),
        optional("shadow_of", INT),
        optional("supersedes", INT),
        optional("label"),
        required("body"),
    )
    record(
        "signatures",
        required("call_id", INT),
        required("call_digest", BYTES),
        required("user"),
        required("name"),
        required("meaning"),
        optional("label"),
        required("reason"),
    )
    record(
        "reports",
        required("call_id", INT),
        optional("signature_id", INT),
        required("status"),
        optional("label"),
        required("body"),
    )
    record(
        "deliveries",
        required("report_id", INT),
        required("destination"),
        required("sent", BYTES),
        required("answer", BYTES),
    )
    record(
        "accounts",
        required("user"),
        required("name"),
        required("role"),
        required("active", INT),
        required("credential", BYTES),
        sa.Index("accounts_user", "user"),
    )
    record(
        "tokens",
        required("user"),
        required("name"),
        required("active", INT),
        required("digest", BYTES),
    )
    record(
        "verdicts",
        required("assay"),
        required("source"),
        required("result_set_id", INT),
        required("fingerprint", BYTES),
        required("body"),
        sa.Index("verdicts_assay", "assay", "id"),
        sa.Index("verdicts_fingerprint", "fingerprint"),
    )
    op.create_table("alerts", key("name"), required("text"), required("since", INT))
    op.create_table(
        "cases",
        key("episode", INT),
        key("assay"),
        required("specimen"),
        optional("patient"),
        required("state"),
        required("note"),
        optional("label"),
        optional("call_id", INT),
        optional("report_id", INT),
        required("seen", INT),
        required("changed", INT),
        optional("due", INT),
        partial("cases_open", "state", where="state IN ('waiting', 'stopped', 'held')"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "logins",
        key("digest", BYTES),
        required("user"),
        required("stamp", INT),
        required("began", INT),
        required("active", INT),
    )
    op.create_table("nodes", key("name"), required("since", INT), required("body"))
    op.create_table(
        "notices",
        key("id", INT),
        required("at", INT),
        required("state"),
        required("name"),
        required("text"),
    )
    op.create_table(
        "outbox",
        key("destination"),
        key("report_id", INT),
        required("specimen"),
        required("attempts", INT),
        optional("due", INT),
        optional("error"),
        partial("outbox_failed", "specimen", where="attempts > 0"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "passwords",
        key("user"),
        required("hash"),
        required("failures", INT),
        required("locked_until", INT),
    )
    op.create_table(
        "pending",
        sa.Column("id", INT, primary_key=True),
        required("assay"),
        required("episode", INT),
    )
    op.create_table(
        "polled_keys", key("source"), key("row_key"), required("specimen"), sqlite_with_rowid=False
    )
    op.create_table(
        "polled_specimens",
        key("source"),
        key("specimen"),
        required("digest", BYTES),
        required("body", BYTES),
    )
    op.create_table("polls", key("source"), required("turn", INT), required("begun", INT))
    op.create_table("suspensions", key("assay"), required("reason"))
    op.create_table("unread", key("message_id", INT), optional("error"))
    op.create_table("watches", key("name"), required("body"))


def required(name: str, kind: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def optional(name: str, kind: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, kind)


def key(name: str, kind: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def partial(name: str, *columns: str, where: str) -> sa.Index:
    return sa.Index(name, *columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


def record(name: str, *items: Any) -> None:
    op.create_table(name, key("id", INT), required("at", INT), *items)
    guard(name)


def guard(table: str) -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.execute(
            f"CREATE TRIGGER {table}_guard BEFORE UPDATE OR DELETE OR TRUNCATE ON {table}"
            " FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()"
        )
        return
    abort = f"BEGIN SELECT RAISE(ABORT, '{REFUSAL}'); END"
    op.execute(f"CREATE TRIGGER {table}_update BEFORE UPDATE ON {table} {abort}")
    op.execute(f"CREATE TRIGGER {table}_delete BEFORE DELETE ON {table} {abort}")
    # INSERT OR REPLACE deletes a row without firing its delete trigger.
    op.execute(
        f"CREATE TRIGGER {table}_replace BEFORE INSERT ON {table}"
        f" WHEN EXISTS (SELECT 1 FROM {table} WHERE id = NEW.id) {abort}"
    )
