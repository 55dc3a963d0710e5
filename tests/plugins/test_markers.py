import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from lisbridge_markers import search
from msgspec.structs import replace
from scipy.stats import ks_2samp

from lisbridge.assay import Model, check_assay
from lisbridge.assay.registry import find_assay
from tests.plugins.cohorts import DATA, command, fitted, scattered, table
from tests.support import needs_shared

MARKERS = find_assay("kidney-markers")
MRNA = DATA / "kidney-mrna"


def test_the_null_is_that_of_drawing_until_a_draw_separates():
    chance = np.random.default_rng(0)
    values, positive = chance.lognormal(2, 0.3, (5, 2000)), np.arange(5) < 3
    gaps = search.distances(chance.choice(values.ravel(), (5, 100_000)), positive)
    assert ks_2samp(search.null_distances(values, positive, 0), gaps[gaps > 0]).statistic < 0.015


def test_the_shipped_model_conforms_with_its_ambiguous_zone_and_quorum():
    assay = MARKERS.bind(MARKERS.find_model("gse781"))
    markers = assay.parameters.markers

    def voting(for_tumour, voters=markers):
        return {
            m.name: m.threshold + (1 if m.above == (n < for_tumour) else -1)
            for n, m in enumerate(voters)
        }

    outcomes = {28: "tumor", 20: "tumor", 19: "ambiguous", 9: "ambiguous", 8: "normal"}
    cases = [(voting(votes), label) for votes, label in outcomes.items()]
    check_assay(
        assay, [*cases, (voting(0, markers[:23]), "normal"), (voting(0, markers[:22]), None)]
    )


@pytest.mark.parametrize("panel", [[], ["--option", "panel=3"]])
def test_a_cohort_in_which_no_gene_separates_still_trains(tmp_path, panel):
    normal = {f"G{n}": 500 for n in range(60)}
    centres = {"tumor": normal | {f"G{n}": 2000 for n in range(25)}, "normal": normal}
    cohort = table(tmp_path / "c.csv", scattered(centres, 40, 1))
    model = fitted("train", MARKERS.name, cohort, tmp_path / "m", "--scale", "linear", *panel)
    names = {marker["name"] for marker in model.parameters["markers"]}
    assert (model.parameters["separating"], len(names)) == (0, 3 if panel else 20)
    assert names <= {f"G{n}" for n in range(25)}
    calls = command(
        "classify",
        MARKERS.name,
        table(tmp_path / "t.csv", centres),
        "--model",
        tmp_path / "m",
        "--scale",
        "linear",
    )
    assert [call["label"] for call in calls] == ["tumor", "normal"]


@needs_shared
def test_gse781_has_1051_separating_probes(tmp_path):
    more = ("--samples", MRNA / "gse781_samples.csv", "--scale", "linear")
    model = fitted("train", MARKERS.name, MRNA / "gse781_mas5.csv.gz", tmp_path / "m", *more)
    assert (model.parameters["separating"], model.provenance.patients) == (1051, 10)


@needs_shared
def test_the_shipped_model_gets_all_of_gse6344():
    calls = command(
        "classify",
        MARKERS.name,
        MRNA / "gse6344_mas5.csv.gz",
        "--model",
        "gse781",
        "--scale",
        "linear",
    )
    truth = [line.split(",")[:2] for line in (MRNA / "gse6344_samples.csv").read_text().split()[1:]]
    assert [[call["specimen"], call["label"]] for call in calls] == truth


@needs_shared
def test_the_shipped_model_is_what_its_script_builds(tmp_path):
    shipped = MARKERS.shipped_models()["gse781"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = ["sh", shipped.with_name("rebuild.sh"), MRNA, "--folds", "0", "--out", tmp_path / "m"]
    subprocess.run(script, env=os.environ | {"PATH": path}, check=True, capture_output=True)
    built, kept = (replace(Model.load(file), provenance=None) for file in (tmp_path / "m", shipped))
    assert built == kept
