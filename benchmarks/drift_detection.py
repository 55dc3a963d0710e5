"""How soon a two-fold shift in each of the six renal miRNAs is flagged, and how often none is.

The model is trained on one half of TCGA's kidney tumours and validated on the other.
"""

import numpy as np

from tests.monitor import tcga

TRIALS = 200
SPLITS = 20


def measure() -> list[tuple[str, str, str]]:
    random = np.random.default_rng(0)
    cohort, new = tcga.cases("test"), tcga.cases("train")
    rows = trials("", [(cohort, new)], TRIALS, 1_000_000, random)
    # Here the model has not seen the new specimens either, and the cohort is half the size.
    orders = (random.permutation(len(cohort)) for _ in range(SPLITS))
    halves = [tuple([cohort[i] for i in half] for half in np.array_split(o, 2)) for o in orders]
    return rows + trials(", cohort of 218", halves, TRIALS // SPLITS, 50_000, random)


def trials(note, splits, count, unshifted, random):
    pairs = [(tcga.detector(cohort), new) for cohort, new in splits]
    alarms = sum(tcga.false_alarms(tcga.steps(*pair), unshifted, random) for pair in pairs)
    rate = 10_000 * alarms / unshifted / len(pairs)
    rows = [(f"False drift alarms in 10,000 specimens{note}", f"{rate:.2f}", "1 or fewer")]
    for name in tcga.names():
        for factor in (2, 0.5):
            shifted = (tcga.steps(*pair, name, factor) for pair in pairs)
            delays = np.concatenate([tcga.delays(steps, count, random) for steps in shifted])
            figure = f"median {np.median(delays):.0f}; {np.mean(delays <= 100):.0%} within 100"
            rows.append((f"Specimens to flag {name} × {factor}{note}", figure, "100 or fewer"))
    return rows
