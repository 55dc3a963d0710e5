"""What an assay declares that it needs, and what it is handed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING

from msgspec import Struct

from lisbridge.records import Scale

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Need(StrEnum):
    REQUIRED = "required"  # the case waits for it, and gets no call without a value
    EXPECTED = "expected"  # the case waits for it a while, and the assay copes without
    OPTIONAL = "optional"  # the case never waits for it


class Input(Struct, frozen=True, omit_defaults=True):
    """One analyte. A routine analyte has a `unit`, an expression value a `scale`."""

    name: str
    aliases: tuple[str, ...] = ()
    unit: str = ""
    scale: Scale | None = None
    offset: float = 0.0  # added to a linear value before its log2 is taken
    low: float | None = None  # the plausible range, in its unit or on its scale
    high: float | None = None
    need: Need = Need.REQUIRED
    replicates: int = 1  # the fewest that will do; the assay gets their mean
    tolerance: float | None = None  # the widest spread of replicates; see `measure.tolerance`
    not_detected: float | None = None  # stands in for a non-detect; without it there is no value


class Case(Struct, frozen=True, omit_defaults=True):
    """The inputs of one case: finite numbers, in the declared units, and no identity."""

    values: dict[str, float]  # lacks only inputs that are not required
    raw: bool = False  # not normalised


def matrix(cases: Sequence[Case], names: Sequence[str]) -> NDArray[np.float64]:
    """A row for each case and a column for each name, with NaN where a case lacks one."""
    import numpy as np

    rows = [[case.values.get(name, math.nan) for name in names] for case in cases]
    return np.array(rows, dtype=np.float64).reshape(len(cases), len(names))
