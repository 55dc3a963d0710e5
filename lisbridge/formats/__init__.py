"""Bytes in, observations out, and back. No sockets, no database."""

from lisbridge.assay.hooks import hookimpl
from lisbridge.formats.dispatch import BUILTIN, apply_settings, read
from lisbridge.formats.reading import Format

__all__ = ["BUILTIN", "apply_settings", "read"]


@hookimpl
def lisbridge_formats() -> tuple[Format, ...]:
    return BUILTIN
