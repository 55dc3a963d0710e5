"""Renal tumour subtype from six miRNAs (Fridman et al. 2010)."""

from lisbridge.assay import Assay, hookimpl
from lisbridge_renal.assay import RenalSubtype


@hookimpl
def lisbridge_assays() -> list[type[Assay]]:
    return [RenalSubtype]
