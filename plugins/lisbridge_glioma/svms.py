"""The paper's ensemble: draw genes, prune them, drop the weak sets, and fit an SVM on each."""

from collections.abc import Callable, Sequence

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from sklearn.svm import SVC, _libsvm

from lisbridge.assay.selection import eliminate
from lisbridge_glioma.voters import Floats, Svm

Columns = NDArray[np.intp]
STEP = 5  # genes dropped in each round
FEWEST_GENES = 28  # as in the shortest published list


def gene_sets(
    scores: Floats,
    classes: Columns,
    groups: Sequence[Sequence[int]],
    seeds: Sequence[int],
    progress: Callable[[str], None],
) -> list[tuple[Columns, float]]:
    """For each seed a pruned set of genes, with its cross-validated accuracy."""
    found = []
    jobs = (delayed(draw_and_prune)(scores, classes, groups, seed) for seed in seeds)
    for result in Parallel(n_jobs=-1 if len(seeds) > 50 else 1, return_as="generator")(jobs):
        found.append(result)
        if len(found) % 100 == 0:
            progress(f"pruned {len(found)} of {len(seeds)} gene sets")
    return found


def draw_and_prune(
    scores: Floats, classes: Columns, groups: Sequence[Sequence[int]], seed: int
) -> tuple[Columns, float]:
    """Takes half of each group, and prunes to the fewest genes that have the best accuracy."""
    chance = np.random.default_rng(seed)
    drawn = np.concatenate([chance.permutation(group)[: len(group) // 2] for group in groups])
    best = drawn, 0.0
    for kept in eliminate(scores[:, drawn], classes, lambda left: STEP):
        if (accuracy := cross_validate(scores[:, drawn[kept]], classes, seed)) >= best[1]:
            best = np.sort(drawn[kept]), accuracy
        if len(kept) - STEP < FEWEST_GENES:
            break
    return best


def cross_validate(scores: Floats, classes: Columns, seed: int) -> float:
    """The accuracy of a linear SVM in three stratified folds."""
    # libsvm's own routine: at this size `SVC` spends most of its time on checking its input.
    _libsvm.set_verbosity_wrap(0)
    calls = _libsvm.cross_validation(
        scores @ scores.T, classes.astype(float), 3, kernel="precomputed", random_seed=seed
    )
    return float(np.mean(calls == classes))


def fit(scores: Floats, classes: Columns, genes: Columns, digits: int) -> Svm:
    svm = SVC(kernel="linear").fit(scores[:, genes], classes)
    planes = np.column_stack([svm.coef_, svm.intercept_])
    if len(planes) == 1:
        planes = -planes  # with two classes, scikit-learn's positive side is the second
    return Svm(genes.tolist(), np.rint(planes * 10**digits).astype(np.int64).tolist())
