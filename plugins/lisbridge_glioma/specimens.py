"""A cohort as training and calibration see it: labelled, normalised and complete."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lisbridge.assay import AMBIGUOUS, Case, LisbridgeError
from lisbridge.assay.measure import Panel
from lisbridge.assay.training import Cohort
from lisbridge_glioma import panel
from lisbridge_glioma.normalise import References, Refused, freeze, normalise
from lisbridge_glioma.voters import Floats


@dataclass(frozen=True)
class Specimens:
    values: Floats
    labels: NDArray[np.str_]
    patients: NDArray[np.str_]
    references: References
    notes: tuple[str, ...]


def prepare(cohort: Cohort, genes: Sequence[str]) -> Specimens:
    labelled = np.flatnonzero(~np.isin(np.char.lower(cohort.labels), ["", AMBIGUOUS]))
    if not len(labelled):
        raise LisbridgeError(
            "No specimen has a class. Give each one's subtype in the --label column: without "
            "them, a difference in case mix would be taken for an effect of the platform."
        )
    reader = Panel(panel.inputs(genes))
    read = {row: reader.case_of(cohort.result_sets[row]) for row in labelled.tolist()}
    cases = {row: case for row, case in read.items() if isinstance(case, Case)}
    problems = [call.reason for call in read.values() if not isinstance(call, Case)]
    references = freeze(list(cases.values()))
    values = {}
    for row, case in cases.items():
        try:
            values[row] = normalise(case, genes, references)[0]
        except Refused as problem:
            problems.append(f"No call: {problem}.")
    if not values:
        raise LisbridgeError(f"No specimen of the cohort can be used. The first: {problems[0]}")
    notes = []
    if unlabelled := len(cohort) - len(labelled):
        notes.append(f"Specimens left out for having no class, or an ambiguous one: {unlabelled}.")
    if problems:
        notes.append(f"Specimens left out as unusable: {len(problems)}. The first: {problems[0]}")
    rows = list(values)
    table = np.array(list(values.values()))
    return Specimens(table, cohort.labels[rows], cohort.patients[rows], references, tuple(notes))
