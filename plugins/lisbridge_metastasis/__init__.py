"""Risk of metastasis in clear cell renal cell carcinoma, from miRNAs (Wu et al. 2012)."""

from lisbridge.assay import Assay, hookimpl
from lisbridge_metastasis.assay import Metastasis


@hookimpl
def lisbridge_assays() -> list[type[Assay]]:
    return [Metastasis]
