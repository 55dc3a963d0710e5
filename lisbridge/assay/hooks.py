"""The hooks through which a package registers what it brings."""

from collections.abc import Iterable
from typing import Any

import pluggy

GROUP = "lisbridge"
hookspec = pluggy.HookspecMarker(GROUP)
hookimpl = pluggy.HookimplMarker(GROUP)


@hookspec
def lisbridge_assays() -> Iterable[Any]:
    """Subclasses of `lisbridge.assay.Assay`."""
    raise NotImplementedError


@hookspec
def lisbridge_formats() -> Iterable[Any]:
    """Instances of `lisbridge.formats.reading.Format`."""
    raise NotImplementedError


@hookspec
def lisbridge_sources() -> Iterable[Any]:
    """Subclasses of `lisbridge.sources.base.Source`."""
    raise NotImplementedError


@hookspec
def lisbridge_destinations() -> Iterable[Any]:
    """Subclasses of `lisbridge.destinations.base.Destination`."""
    raise NotImplementedError
