"""The first schema, with the guards that make the record append-only."""

from alembic import op

from lisbridge.store.tables import RECORDS, metadata

revision = "0001"
down_revision = None

REFUSAL = "the lisbridge record is append-only"


def upgrade() -> None:
    import importlib, pkgutil
    import lisbridge.store as store

    for module in pkgutil.iter_modules(store.__path__):
        importlib.import_module(f"lisbridge.store.{module.name}")
    metadata.create_all(op.get_bind())
    guard(["events", *RECORDS])


def guard(tables: list[str]) -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.execute(
            "CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql"
            f" AS $$ BEGIN RAISE EXCEPTION '{REFUSAL}'; END $$"
        )
        for table in tables:
            op.execute(
                f"CREATE TRIGGER {table}_guard BEFORE UPDATE OR DELETE OR TRUNCATE ON {table}"
                " FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()"
            )
        return
    abort = f"BEGIN SELECT RAISE(ABORT, '{REFUSAL}'); END"
    for table in tables:
        op.execute(f"CREATE TRIGGER {table}_update BEFORE UPDATE ON {table} {abort}")
        op.execute(f"CREATE TRIGGER {table}_delete BEFORE DELETE ON {table} {abort}")
        # INSERT OR REPLACE deletes a row without firing its delete trigger.
        op.execute(
            f"CREATE TRIGGER {table}_replace BEFORE INSERT ON {table}"
            f" WHEN EXISTS (SELECT 1 FROM {table} WHERE id = NEW.id) {abort}"
        )
