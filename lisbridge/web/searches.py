"""The audit trail's filters as query parameters, which the page and the API share."""

from typing import Annotated

from fastapi import Depends, Query

from lisbridge.audit.filters import Filter

TIME = "Such as 2027, 2027-01, 2027-01-31T14:30, today or last-month, in the lab's zone."


def wanted(
    specimen: str = "",
    patient: str = "",
    assay: str = "",
    model: Annotated[str, Query(description="Its name, or the start of its digest.")] = "",
    actor: str = "",
    kind: Annotated[tuple[str, ...], Query(description="Of event. It may be repeated.")] = (),
    since: Annotated[str, Query(description=TIME)] = "",
    until: Annotated[str, Query(description="As `since`, and included.")] = "",
    during: Annotated[str, Query(description="As `since`: both ends at once.")] = "",
) -> Filter:
    kinds = tuple(filter(None, kind))
    return Filter(specimen, patient, assay, model, actor, kinds, since, until, during)


Wanted = Annotated[Filter, Depends(wanted)]
