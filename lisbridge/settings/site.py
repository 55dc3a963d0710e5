"""The few settings that reading the record needs. They load with no plugin and no LIS secret."""

from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from lisbridge.settings.document import Document
from lisbridge.settings.fields import DatabaseUrl, Section


class Identity(Section):
    name: str = Field(description="The lab's name, as reports show it.")
    timezone: ZoneInfo = Field(description="Its time zone, such as Europe/Berlin.")


class Site(Section):
    lab: Identity = Field(description="Write `lab: {name: ..., timezone: ...}`.")
    database: DatabaseUrl = Field(
        "sqlite:///lisbridge.db",
        validate_default=True,
        repr=False,
        description="A SQLite file, or PostgreSQL.",
    )

    @field_validator("database")
    @classmethod
    def _durable(cls, url: str) -> str:
        if not url.startswith(("sqlite:///", "postgresql")) or url.endswith(":memory:"):
            raise ValueError("lisbridge keeps its record in a SQLite file or in PostgreSQL")
        return url


def load_site(document: Document) -> Site:
    data = {key: value for key, value in document.data.items() if key in Site.model_fields}
    return document.typed(Site, document.expanded(data, ()))
