"""The charts that a validation cohort gives, and each new specimen's step on them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lisbridge.assay import Case, matrix
from lisbridge.assay.criteria import Baseline, Spread
from lisbridge.monitor import surprise
from lisbridge.monitor.cusum import Flags, Floats, event_steps, normal_limit
from lisbridge.settings.monitoring import Drift

FALSE_ALARMS = 1 / 50_000  # for each specimen, over all charts: half on inputs, half on calls
FEWEST_CASES = 30  # with fewer, an input's centre is too uncertain to measure against
LARGEST_Z = 3.0  # so that no single specimen raises an alarm
TIE = 1e-9


class Chart(NamedTuple):
    kind: Drift
    words: str


class Detector:
    def __init__(self, baseline: Baseline, labels: Sequence[str]) -> None:
        self.baseline = baseline
        self.labels = list(dict.fromkeys((*labels, *baseline.calls)))
        self.names = list(baseline.inputs) if baseline.cases >= FEWEST_CASES else []
        self.spreads = [baseline.inputs[name] for name in self.names]
        self.charts = [
            *(Chart("inputs", f"{n} is {way}") for way in ("higher", "lower") for n in self.names),
            *(
                Chart("calls", f"{c} is {way}")
                for way in ("commoner", "rarer")
                for c in self.labels
            ),
            Chart("no_calls", "more cases get no call"),
        ]
        self.inputs: Residuals | Signs = Signs(baseline.cases, len(self.names))
        if self.names and len(baseline.vectors) >= FEWEST_CASES:
            values = centred(np.array(baseline.vectors, dtype=float), self.spreads)
            self.inputs = Residuals(values, [label or "" for label in baseline.labels])

        called = max(sum(baseline.calls.values()), 1)
        seen = [baseline.calls.get(label, 0) for label in self.labels]
        events = [(n, called) for n in seen] + [(called - n, called) for n in seen]
        events.append((baseline.no_calls, baseline.cases))
        rate = FALSE_ALARMS / 2 / len(events)
        self.without, self.with_event = np.array([event_steps(*e, rate) for e in events]).T

    def steps(self, cases: Sequence[Case | None], labels: Sequence[str | None]) -> Floats:
        """A row for each specimen and a column for each chart. What it lacks moves no chart."""
        values = centred(matrix([case or Case({}) for case in cases], self.names), self.spreads)
        present = np.tile(np.isfinite(values), 2)
        inputs = self.inputs.steps(np.nan_to_num(values)) * present

        calls = np.array([label or "" for label in labels], dtype=str)[:, None]
        same, none = calls == np.array(self.labels), calls == ""
        events: Flags = np.hstack([same, ~same, none])
        mix = np.where(events, self.with_event, self.without)
        mix[:, :-1] *= ~none
        return np.hstack([inputs, mix])


def centred(values: Floats, spreads: Sequence[Spread]) -> Floats:
    """Less the cohort's median, and on a scale where 1 is two-fold wherever it has one."""
    values = values.copy()
    for column, spread in zip(values.T, spreads, strict=True):
        if spread.log:
            column[:] = np.log2(np.maximum(column, 0) + spread.offset)
        column -= spread.centre
    return values


def chart_rate(inputs: int) -> float:
    return FALSE_ALARMS / 2 / (2 * max(inputs, 1))


class Signs:
    """For a large panel: whether an input falls above or below the cohort's median."""

    def __init__(self, cases: int, inputs: int) -> None:
        self.without, self.with_event = event_steps(cases / 2, cases, chart_rate(inputs))

    def steps(self, values: Floats) -> Floats:
        return np.where(np.hstack([values > TIE, values < -TIE]), self.with_event, self.without)


class Residuals:
    """For a small panel: each input against the others, tuned to find a two-fold shift."""

    def __init__(self, values: Floats, groups: Sequence[str]) -> None:
        present, inputs = np.isfinite(values), values.shape[1]
        values, cases = np.nan_to_num(values), present.sum(axis=0)
        deviation = values.std(axis=0)
        self.unit = np.where(deviation > TIE, deviation, 1)
        standard, bells, twofold = values / self.unit, np.array(groups), np.diag(1 / self.unit)
        self.mixture = surprise.fit(standard, bells)
        shifts = np.vstack([np.zeros(inputs), twofold, -twofold])
        usual, *shifted = surprise.held_out(standard, bells, shifts)

        own = [usual[present[:, j], j] for j in range(inputs)]
        self.low, self.high = np.array([limits_of(scores) for scores in own]).T
        kept = [np.clip(scores, self.low[j], self.high[j]) for j, scores in enumerate(own)]
        self.mean = np.array([scores.mean() if scores.size else 0 for scores in kept])
        self.sd = np.array([scores.std() if scores.size else 0 for scores in kept])
        # An input that never varied has no noise to measure, so any change in it counts in full.
        constant = (deviation <= TIE) | (self.sd <= TIE)
        self.low[constant], self.high[constant], self.sd[constant] = -LARGEST_Z, LARGEST_Z, 1

        effects = [self.z(s)[present[:, j % inputs], j].sum() for j, s in enumerate(shifted)]
        counts = np.tile(np.maximum(cases, 1), 2)
        # Half the shift is the best slack, but it must stay clear of the error in the mean.
        self.slack = np.maximum(np.minimum(effects / counts / 2, 1), 3.5 / np.sqrt(counts))
        charts = zip(self.slack, counts, strict=True)
        self.limits = np.array([normal_limit(*chart, chart_rate(inputs)) for chart in charts])
        self.limits[counts < FEWEST_CASES] = math.inf

    def z(self, scores: Floats) -> Floats:
        z = (np.clip(scores, self.low, self.high) - self.mean) / self.sd
        return np.hstack([z, -z])

    def steps(self, values: Floats) -> Floats:
        z = self.z(self.mixture.scores(values / self.unit))
        return np.asarray((z - self.slack) / self.limits)


def limits_of(scores: Floats) -> tuple[float, float]:
    if not scores.size:
        return 0, 0
    return scores.mean() - LARGEST_Z * scores.std(), scores.mean() + LARGEST_Z * scores.std()
