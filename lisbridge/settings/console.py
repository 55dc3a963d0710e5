"""The `console` section."""

from pydantic import Field

from lisbridge.settings.fields import Port, Section


class ConsoleSettings(Section):
    enabled: bool = Field(True, description="Whether `serve` also serves the console.")
    port: Port = Field(8575, description="The port to listen on.")
