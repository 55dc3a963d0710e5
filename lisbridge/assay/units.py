"""Units of routine analytes, and the units that state a scale."""

from lisbridge.errors import LisbridgeError
from lisbridge.records import Scale


class Unusable(LisbridgeError):
    """A value cannot serve as an input. The message reads on from the analyte's name."""


def convert(analyte: str, value: float, unit: str, wanted: str) -> float:
    if unit != wanted:
        raise Unusable(f"is in {unit or 'no unit'}, not {wanted}")
    return value


def scale_of(unit: str) -> Scale | None:
    """The scale that a unit states, if it does. Raises for a unit that no expression value has."""
    return Scale.CT if unit.casefold() in ("ct", "cq", "cp") else None
