"""How well calls and scores match the reference diagnosis."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from sklearn.metrics import roc_curve

from lisbridge.assay import AMBIGUOUS
from lisbridge.cohort.estimates import (
    Estimate,
    Flags,
    Floats,
    Labels,
    Share,
    auc,
    cross,
    mcc,
    odds_ratio,
    share,
)

NO_CALL = "no call"
NO_CLASS = (AMBIGUOUS, NO_CALL)


class ClassFigures(Struct, frozen=True):
    """One class against the rest, among the cases that were given a class."""

    label: str
    cases: int  # by the reference, whether given a class or not
    sensitivity: Share
    specificity: Share
    ppv: Share
    npv: Share
    odds_ratio: Estimate | None


class Performance(Struct, frozen=True):
    references: list[str]  # the rows of `confusion`
    calls: list[str]  # its columns
    confusion: list[list[int]]
    accuracy: Share
    mcc: Estimate | None
    classes: list[ClassFigures]


class Bin(Struct, frozen=True):
    score: float  # the mean
    observed: Share


class Ranking(Struct, frozen=True):
    """How well a score finds one class, wherever the threshold is put."""

    label: str
    auc: Estimate
    false_positives: list[float]
    true_positives: list[float]
    bins: list[Bin]
    brier: float | None  # where the score runs from 0 to 1


def performance(reference: Labels, called: Labels, labels: Sequence[str]) -> Performance:
    known = [*labels, *sorted(set(reference.tolist()) - set(labels))]
    columns = [*labels, *(word for word in NO_CLASS if word in called)]
    given = ~np.isin(called, NO_CLASS)

    def against_rest(label: str) -> ClassFigures:
        actual, said = reference[given] == label, called[given] == label
        return ClassFigures(
            label,
            cases=int((reference == label).sum()),
            sensitivity=share(said[actual]),
            specificity=share(~said[~actual]),
            ppv=share(actual[said]),
            npv=share(~actual[~said]),
            odds_ratio=odds_ratio(said, actual),
        )

    return Performance(
        references=known,
        calls=columns,
        confusion=cross(reference, called, known, columns),
        accuracy=share(reference[given] == called[given]),
        mcc=mcc(np.array(cross(reference, called, known, known))),
        classes=[against_rest(label) for label in labels],
    )


def ranking(label: str, scores: Floats, actual: Flags) -> Ranking | None:
    scored = np.isfinite(scores)
    scores, actual = scores[scored], actual[scored]
    if not (area := auc(scores, actual)):
        return None
    false_positives, true_positives, _ = roc_curve(actual, scores, drop_intermediate=False)
    probability = scores.min() >= 0 and scores.max() <= 1
    fifths = np.array([0.2, 0.4, 0.6, 0.8])
    places = np.digitize(scores, fifths if probability else np.quantile(scores, fifths))
    return Ranking(
        label,
        area,
        false_positives=false_positives.tolist(),
        true_positives=true_positives.tolist(),
        bins=[
            Bin(float(scores[places == place].mean()), share(actual[places == place]))
            for place in np.unique(places)
        ],
        brier=float(((scores - actual) ** 2).mean()) if probability else None,
    )
