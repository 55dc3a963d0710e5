"""The glioma ensemble: one specimen through 1,000 SVMs, and training with RFE."""

import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
from lisbridge_glioma.assay import GliomaSubtype
from sklearn.svm import SVC

from lisbridge.assay import Case, Model, run

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "glioma"
COHORT = DATA / "tcga_expr176.csv.gz"


def measure() -> list[tuple[str, str, str]]:
    """What was measured, the figure, and its target."""
    if not COHORT.is_file():
        return [("glioma ensemble", "not measured: needs the public cohorts in ../shared", "")]
    lists = f"gene_lists={DATA / 'model_gene_lists.csv'}"
    published, _ = train("--folds", "0", "--option", lists)
    _, alone = train("--folds", "0")
    _, with_folds = train()
    return [
        ("one specimen through 1,000 SVMs", one_specimen(published), "100 times, the same votes"),
        ("a glioma ensemble with RFE", f"{alone:.0f} s", "under 180 s"),
        ("the same, and again in each of four folds", f"{with_folds:.0f} s", "under 180 s"),
    ]


def train(*options: str) -> tuple[Model, float]:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "model.json")
        command = [sys.executable, "-m", "lisbridge", "train", "glioma-subtype", str(COHORT)]
        command += ["--label", "tp_cluster", "--where", "tp_cluster!=ambiguous", "--scale", "log2"]
        command += ["--platform", "tcga-rnaseq", "--out", str(out), *options]
        started = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return Model.load(out), time.perf_counter() - started


def one_specimen(model: Model) -> str:
    """Ours is the whole call, range guard included. The loop is handed its z-scores ready made."""
    assay = GliomaSubtype.bind(model)
    genes, ensemble = assay.parameters.genes, assay.parameters.voter
    table = pd.read_csv(COHORT)
    labels = table["tp_cluster"].to_numpy(str)
    known = labels != "ambiguous"
    scores = (table[genes].to_numpy() - ensemble.centre) / ensemble.spread
    svms = [
        (SVC(kernel="linear").fit(scores[known][:, svm.genes], labels[known]), svm.genes)
        for svm in ensemble.svms
    ]

    def loop(rows: np.ndarray) -> np.ndarray:
        return np.array([svm.predict(rows[:, columns]) for svm, columns in svms])

    cases = [Case(values) for values in table[genes].to_dict("records")]
    same = sum(
        all(np.sum(votes == e.name) == e.value for e in call.evidence if e.name in model.labels)
        for votes, call in zip(loop(scores).T, assay.classify(cases), strict=True)
    )
    theirs = min(timeit.repeat(lambda: loop(scores[:1]), number=1, repeat=5))
    ours = min(timeit.repeat(lambda: run.classify(assay, cases[:1]), number=20, repeat=20)) / 20
    return (
        f"{theirs / ours:.0f} times a loop of predict ({ours * 1e3:.2f} against "
        f"{theirs * 1e3:.0f} ms); the same votes for {same} of {len(cases)} tumours"
    )
