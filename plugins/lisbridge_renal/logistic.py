"""Class probabilities from the same six miRNAs."""

import math
from collections.abc import Sequence

from msgspec import Struct

from lisbridge.assay import AMBIGUOUS, Call, Evidence
from lisbridge_renal.tree import LAST_CYCLE


class Line(Struct, frozen=True):
    intercept: float
    weights: tuple[float, ...]


def centred(values: Sequence[float], ct: bool) -> list[float]:
    """Log2 expression, less the specimen's own mean."""
    logs = [-min(value, LAST_CYCLE) if ct else math.log2(value + 1) for value in values]
    mean = math.fsum(logs) / len(logs)
    return [value - mean for value in logs]


def weigh(lines: dict[str, Line], values: Sequence[float], ct: bool, confidence: float) -> Call:
    """The score is the probability of the likeliest class, which leads the evidence."""
    if min(values) >= LAST_CYCLE if ct else not any(values):
        return Call(None, reason="No call: none of the six miRNAs was detected.")
    features = centred(values, ct)
    logits = {
        label: line.intercept + sum(w * x for w, x in zip(line.weights, features, strict=True))
        for label, line in lines.items()
    }
    ranked = sorted(logits, key=lambda label: -logits[label])
    odds = [math.exp(logits[label] - logits[ranked[0]]) for label in ranked]
    chances = {label: each / sum(odds) for label, each in zip(ranked, odds, strict=True)}
    best = chances[ranked[0]]
    said = ", ".join(f"{label} {chance:.3f}" for label, chance in chances.items())
    return Call(
        ranked[0] if best >= confidence else AMBIGUOUS,
        round(best, 6),
        f"Probabilities: {said}. A call needs {confidence:g}.",
        tuple(Evidence(label, round(chance, 6), confidence) for label, chance in chances.items()),
    )
