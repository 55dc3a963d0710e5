"""The keys that the `sql` source and the `sql` destination share."""

from datetime import timedelta
from typing import Self

from pydantic import Field, model_validator
from sqlalchemy import make_url

from lisbridge.settings.fields import DatabaseUrl, Duration, Section
from lisbridge.settings.network import PlainText, check_database_url


class LisSettings(Section):
    url: DatabaseUrl = Field(repr=False, description="The LIS's database, as a SQLAlchemy URL.")
    plain_text: PlainText = False
    timeout: Duration = Field(timedelta(seconds=30), description="For each answer of the database.")

    @model_validator(mode="after")
    def _private(self) -> Self:
        if "@" in (make_url(self.url).host or ""):  # it would be shown as part of the host
            raise ValueError("write an @ in the URL's password as %40")
        check_database_url(self.url, self.plain_text)
        return self


def table_and_schema(name: str) -> tuple[str, str | None]:
    schema, _, table = name.rpartition(".")
    return table, schema or None
