"""What a way in must offer: it listens, or it is polled."""

from abc import ABC, abstractmethod
from datetime import timedelta
from typing import Any, ClassVar

from pydantic import Field

from lisbridge.pipeline.receive import GroupCommit
from lisbridge.settings.fields import Duration
from lisbridge.settings.sections import SourceSettings
from lisbridge.store.database import Database


class Source:
    name: ClassVar[str]  # its `type` in the YAML
    settings_type: ClassVar[type[SourceSettings]]

    def __init__(self, source: str, settings: Any, database: Database) -> None:
        self.source = source
        self.settings = settings
        self.database = database

    @classmethod
    def probe(cls, settings: Any) -> str:
        """For `check --connect`: what it found, or `LisbridgeError`. Takes in nothing."""
        return "not tried"


class Listener(Source, ABC):
    """Runs on the service's event loop, and acknowledges a message once `inbox` has stored it."""

    @abstractmethod
    async def start(self, inbox: GroupCommit) -> None: ...

    @abstractmethod
    async def stop(self) -> None: ...


class PollerSettings(SourceSettings):
    every: Duration = Field(timedelta(seconds=1), description="How often to look.")
    cron: str | None = Field(None, description="A crontab schedule, in place of `every`.")


class Poller(Source, ABC):
    """Runs on a timer, on one machine at a time. While `poll` raises, an alert is open."""

    @abstractmethod
    def poll(self) -> bool:
        """Stores what is new with `receive`. True if there is more to fetch at once."""
