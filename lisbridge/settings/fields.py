"""The kinds of value that sections of the YAML share."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    StringConstraints,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
)
from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
DURATION = r"(\d{1,5}(?:\.\d+)?) ?(ms|s|m|h|d)"


def folder_of(info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", ""))


class Section(BaseModel):
    """Refuses unknown keys, and takes paths as relative to the YAML file."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @field_validator("*")
    @classmethod
    def _beside_the_file(cls, value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, Path):
            return value
        if any(character < " " for character in str(value)):
            raise ValueError("it has a control character. Put backslashes in single quotes")
        try:
            return folder_of(info) / value.expanduser()
        except RuntimeError:
            raise ValueError(f"no account has the home folder {value.parts[0]}") from None


def parse_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    if not (match := re.fullmatch(DURATION, str(value))):
        raise ValueError("a duration is a number and a unit, such as 500ms, 5s, 10m, 2h or 90d")
    return timedelta(seconds=float(match[1]) * UNITS[match[2]])


def write_duration(value: timedelta) -> str:
    seconds = value.total_seconds()
    unit = next((unit for unit, size in UNITS.items() if seconds % size == 0), "s")
    return f"{seconds / UNITS[unit]:g}{unit}"


def check_url(value: str, info: ValidationInfo) -> str:
    try:
        url = make_url(value)
    except (ArgumentError, ValueError):
        raise ValueError(
            "a database URL is sqlite:///FILE or postgresql://USER@HOST/NAME"
        ) from None
    if url.get_backend_name() == "sqlite" and url.database:
        return f"sqlite:///{folder_of(info) / url.database}"
    return re.sub("^postgres:", "postgresql:", value)  # as hosting services write it


def without_secrets(value: str) -> str:
    return make_url(value).set(query={}).render_as_string(hide_password=True)


Duration = Annotated[
    timedelta,
    BeforeValidator(parse_duration),
    PlainSerializer(write_duration),
    WithJsonSchema({"type": "string", "pattern": f"^{DURATION}$"}),
]
DatabaseUrl = Annotated[str, AfterValidator(check_url), PlainSerializer(without_secrets)]
Name = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]{0,63}$")]
Port = Annotated[int, Field(ge=1, le=65535)]
