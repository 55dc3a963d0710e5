"""Brings a database to this release's schema."""

from importlib.resources import files

from sqlalchemy import Connection, inspect

from lisbridge.errors import LisbridgeError
from lisbridge.store.database import Database, explained

# Named here so that an up-to-date database opens without importing Alembic.
REVISION = "0001"


def migrate(database: Database) -> None:
    with explained(), database.engine.connect() as connection:
        found = revision(connection)
        if found == REVISION:
            return
        if found and found > REVISION:
            raise LisbridgeError(
                f"The database is from a newer lisbridge (schema {found}; this one knows "
                f"{REVISION}). It was left untouched: upgrade lisbridge."
            )
        if database.file:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        database.lock_chain(connection)
        upgrade(connection)
        connection.commit()


def revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("lisbridge_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM lisbridge_version").scalar()


def upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(files("lisbridge.migrations")).replace("%", "%%"))
    command.upgrade(config, "head")
