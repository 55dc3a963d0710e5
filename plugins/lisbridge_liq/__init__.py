"""Clear cell renal carcinoma from routine blood and urine indices (Zhao et al. 2020)."""

from lisbridge.assay import Assay, hookimpl
from lisbridge_liq.assay import LiqCcrcc


@hookimpl
def lisbridge_assays() -> list[type[Assay]]:
    return [LiqCcrcc]
