"""One module for each way out."""

from lisbridge.assay import hookimpl
from lisbridge.destinations.base import Destination
from lisbridge.destinations.mllp import MllpDestination


@hookimpl
def lisbridge_destinations() -> list[type[Destination]]:
    return [
        MllpDestination,
    ]
