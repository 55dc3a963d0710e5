"""Glioma subtypes from 168 genes: Tran et al., Cancers 2021."""

from lisbridge.assay import Assay, hookimpl
from lisbridge_glioma.assay import GliomaSubtype


@hookimpl
def lisbridge_assays() -> list[type[Assay]]:
    return [GliomaSubtype]
