import json
import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lisbridge_metastasis.selection import univariate
from lisbridge_metastasis.signature import Quantiles
from sklearn.metrics import roc_auc_score

from lisbridge.assay import Case, LisbridgeError, check_assay
from lisbridge.assay.registry import find_assay
from tests.plugins.cohorts import DATA, WU, WU_CT, as_ct, command, fitted, mapped, scattered, table
from tests.support import needs_shared

RISK = find_assay("ccrcc-metastasis")
SIGNALS = mapped(WU, lambda name, level: 2**level - 1)
LINEAR, PUBLISHED = ("--scale", "linear"), ("--model", "published-microarray")


def classify(file, *more):
    return command("classify", RISK.name, file, *more)


def labels(calls):
    return [call["label"] for call in calls]


@pytest.mark.parametrize(("rows", "scale"), [(WU, "log2"), (SIGNALS, "linear")])
def test_the_papers_means_score_as_its_formula_says(tmp_path, rows, scale):
    calls = classify(table(tmp_path / "t.csv", rows), *PUBLISHED, "--scale", scale)
    assert [(c["label"], round(c["score"], 2)) for c in calls] == [
        ("low_risk", -10.22),
        ("high_risk", 3.81),
    ]
    score, *shares = calls[1]["evidence"]
    assert (score["threshold"], len(shares)) == (-8.12, 4)
    assert sum(share["value"] for share in shares) == pytest.approx(score["value"], abs=1e-3)


@pytest.mark.parametrize(
    ("model", "cases"), [("published-microarray", WU), ("published-qpcr", WU_CT)]
)
def test_the_published_models_conform(model, cases):
    check_assay(RISK.bind(RISK.find_model(model)), [(values, to) for to, values in cases.items()])


def test_a_score_on_the_cutoff_is_high_risk_and_raw_values_get_no_call():
    assay = RISK.bind(RISK.find_model("published-microarray"))
    values = dict.fromkeys(WU["low_risk"], 0.0) | {"miR-10b": 8.12 / 1.275564}
    assert [call.label for call in assay.classify([Case(values), Case(values, raw=True)])] == [
        "high_risk",
        None,
    ]


@pytest.mark.parametrize(
    "change", [{"parameters": {"weights": {}, "cutoff": 1}}, {"labels": []}, {"format": 2}]
)
def test_a_damaged_model_is_refused(tmp_path, change):
    document = json.loads(RISK.shipped_models()["published-qpcr"].read_text())
    (tmp_path / "m").write_text(json.dumps(document | change))
    with pytest.raises(LisbridgeError, match=r"cannot use|not a lisbridge model"):
        RISK.bind(RISK.find_model("m", tmp_path))


def test_slopes_and_wald_p_values_are_those_of_statsmodels():
    chance = np.random.default_rng(0)
    high = chance.random(80) < 0.3
    levels = chance.normal(8, 1, (80, 4)) + np.outer(high, [0, 0.5, -1, 2])
    for column, slope, p in zip(levels.T, *univariate(levels, high), strict=True):
        theirs = sm.Logit(high, sm.add_constant(column)).fit(disp=0)
        assert (slope, p) == pytest.approx((theirs.params[1], theirs.pvalues[1]), rel=1e-5)


def test_quantiles_replace_each_signal_by_the_references_of_its_rank():
    reference = Quantiles(tuple("abcd"), (1, 3, 11, 15))
    assert reference.levels([50, 9, 50, 70], [9, 50, 70]) == [1, 3, 4]


def test_a_signature_from_raw_arrays_ignores_brightness_and_spike_ins(tmp_path):
    flat = {f"miR-{9000 + n}": 2 ** (4 + n / 12) for n in range(120)}
    centres = {to: flat | values for to, values in SIGNALS.items()}
    centres["high_risk"]["dmr_3"], centres["low_risk"]["dmr_3"] = 4000, 1000
    cohort, out = table(tmp_path / "c.csv", scattered(centres, 25, 1.2)), tmp_path / "m"
    model = fitted("train", RISK.name, cohort, out, *LINEAR, "--raw")
    chosen = model.parameters["weights"].keys()
    assert chosen >= {"miR-139-5p", "miR-199b-5p"} and "dmr_3" not in chosen
    check_assay(RISK.bind(model), [(Case(values, True), to) for to, values in centres.items()])
    scores = [
        [
            c["score"]
            for c in classify(table(tmp_path / "t.csv", rows), "--model", out, *LINEAR, "--raw")
        ]
        for rows in (centres, mapped(centres, lambda name, x: 7 * x))
    ]
    assert scores[0] == scores[1]
    fitted("calibrate", RISK.name, cohort, out, *PUBLISHED, *LINEAR, "--raw")
    assert labels(classify(tmp_path / "t.csv", "--model", out, *LINEAR, "--raw")) == list(centres)


def test_a_qpcr_signature_is_normalised_by_its_reference(tmp_path):
    centres = {to: values | {"miR-24": 5000} for to, values in SIGNALS.items()}
    cohort, out = table(tmp_path / "c.csv", as_ct(scattered(centres, 25, 1.2))), tmp_path / "m"
    model = fitted("train", RISK.name, cohort, out, "--scale", "ct")
    assert model.parameters["weights"]["miR-199b-5p"] < 0  # a Ct falls as expression rises
    dilute = table(tmp_path / "t.csv", mapped(as_ct(centres), lambda name, ct: ct + 6))
    assert labels(classify(dilute, "--model", out, "--scale", "ct")) == list(centres)


def test_calibration_keeps_the_weights_and_moves_the_cutoff(tmp_path):
    biased = mapped(SIGNALS, lambda name, x: 16 * x if name == "miR-130b" else x)
    cohort, out = table(tmp_path / "c.csv", scattered(biased)), tmp_path / "m"
    assert set(labels(classify(cohort, *PUBLISHED, *LINEAR))) == {"high_risk"}
    model = fitted("calibrate", RISK.name, cohort, out, *PUBLISHED, *LINEAR, folds=3)
    assert model.parameters["weights"] == RISK.find_model(PUBLISHED[1]).parameters["weights"]
    midway = (-10.22 + 3.81) / 2 + 2.106701 * math.log2(16)
    assert model.parameters["cutoff"] == pytest.approx(midway, abs=1)
    assert model.provenance.performance.accuracy == 1
    with pytest.raises(LisbridgeError, match="scores no higher"):
        fitted(
            "calibrate",
            RISK.name,
            cohort,
            out,
            *PUBLISHED,
            *LINEAR,
            "--option",
            "positive=low_risk",
        )


def test_calibration_on_precursors_takes_precursors_and_says_so(tmp_path):
    rows = {
        specimen: {name.replace("miR", "mir").removesuffix("-5p"): x for name, x in cells.items()}
        for specimen, cells in scattered(SIGNALS).items()
    }
    cohort = table(tmp_path / "c.csv", rows)
    model = fitted("calibrate", RISK.name, cohort, tmp_path / "m", *PUBLISHED, *LINEAR)
    assert "mir-139" in model.parameters["weights"]
    assert "not the mature miRNAs" in model.provenance.notes[0]


@needs_shared
def test_the_published_weights_on_tcga():
    file = DATA / "kidney-mirna" / "tcga_tumors.csv"
    assert "the precursor" in classify(file, *PUBLISHED, *LINEAR)[0]["reason"]
    calls = classify(file, *PUBLISHED, *LINEAR, "--option", "precursors=true")
    tumours = pd.read_csv(file).assign(score=[call["score"] for call in calls])
    staged = tumours.query("label == 'clear_cell' and pM in ('m0', 'm1')")
    assert round(roc_auc_score(staged["pM"] == "m1", staged["score"]), 3) == 0.717
