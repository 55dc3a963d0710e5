"""The Alembic migrations of the lab database."""
