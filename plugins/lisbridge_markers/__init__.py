"""Kidney tumour or normal tissue from single-gene markers (Dalgin et al. 2007)."""

from lisbridge.assay import Assay, hookimpl
from lisbridge_markers.assay import KidneyMarkers


@hookimpl
def lisbridge_assays() -> list[type[Assay]]:
    return [KidneyMarkers]
