"""What a reader is told about the bytes that it reads."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field

from lisbridge.records import ResultSet, Scale


class Reading(BaseModel):
    """The settings that every source shares with `read` and `classify`."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    scale: Scale | None = Field(None, description="Where neither the format nor a unit says it.")
    normalised: bool = Field(True, description="False for expression values that are still raw.")
    encoding: str = Field("utf-8", description="Where the message does not name its own.")
    timezone: ZoneInfo | None = Field(None, description="For times with no offset.")
    authority: str = Field("", description="Of patient numbers that come without one.")
    codes: dict[str, str] = Field({}, description="The sender's codes, and the analyte of each.")
    units: dict[str, str] = Field({}, description="For analytes that are sent with no unit.")
    samples: Path | None = Field(None, description="A sheet that gives each sample's specimen id.")


@dataclass(frozen=True)
class Format:
    name: str
    recognises: Callable[[bytes, str], bool]  # from the content and the file's name, if any
    read: Callable[[bytes, str, Reading], list[ResultSet]]  # or raises `Unreadable`
