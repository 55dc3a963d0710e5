"""Serves a scikit-learn linear model or forest that `from_sklearn` has turned into data."""

from lisbridge.assay import Assay, hookimpl
from lisbridge_estimator.assay import Estimator


@hookimpl
def lisbridge_assays() -> list[type[Assay]]:
    return [Estimator]
