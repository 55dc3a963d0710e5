from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import inspect

from lisbridge.store.migrate import REVISION, VERSION_TABLE
from lisbridge.store.tables import metadata
from tests.bench import on_both_databases
from tests.support import ROOT


@on_both_databases
def test_the_migrations_give_the_declared_schema(bench):
    with bench.lab.database.read() as view:
        context = MigrationContext.configure(view.connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []
        for name, table in metadata.tables.items():  # rows are written and digested by position
            found = inspect(view.connection).get_columns(name)
            assert [column["name"] for column in found] == table.columns.keys()


def test_the_revision_is_the_latest_migration():
    assert ScriptDirectory(str(ROOT / "migrations")).get_heads() == [REVISION]
