"""A model is data: a JSON document, addressed by the digest of its canonical form."""

import hashlib
import json
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import msgspec

from lisbridge.errors import LisbridgeError


class Fit(msgspec.Struct, frozen=True):
    """What a plugin's training returns. The host adds the provenance to make a `Model`."""

    labels: tuple[str, ...]
    parameters: dict[str, Any]  # plain JSON data
    notes: tuple[str, ...] = ()  # what the person who trains should read


class Model(msgspec.Struct, frozen=True, kw_only=True, dict=True, omit_defaults=True):
    format: Literal[1]
    plugin: str
    name: str
    platform: str
    labels: tuple[str, ...]  # the classes that it can tell apart
    parameters: dict[str, Any]
    method: str = "paper"
    credit: str = ""  # the paper, and whose data it was fitted on
    made_up: bool = False  # fitted on made-up data, so it runs only with `demo: true`

    @cached_property
    def encoded(self) -> bytes:
        document = msgspec.to_builtins(self)
        return json.dumps(document, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.encoded).hexdigest()

    @staticmethod
    def decode(data: bytes) -> "Model":
        return msgspec.json.decode(data, type=Model)

    @staticmethod
    def load(path: Path) -> "Model":
        try:
            return Model.decode(path.read_bytes())
        except (msgspec.DecodeError, RecursionError) as error:
            raise LisbridgeError(f"{path} is not a lisbridge model file: {error}.") from error

    def save(self, path: Path) -> None:
        path.write_bytes(self.encoded + b"\n")
