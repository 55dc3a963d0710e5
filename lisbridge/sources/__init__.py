"""One module for each way in."""

from lisbridge.assay import hookimpl
from lisbridge.sources.base import Source
from lisbridge.sources.folder import FolderSource
from lisbridge.sources.mllp import MllpSource


@hookimpl
def lisbridge_sources() -> list[type[Source]]:
    return [
        MllpSource,
        FolderSource,
    ]
