import math

import pytest

from lisbridge.assay import LisbridgeError, check_assay
from lisbridge.assay.registry import find_assay
from tests.plugins.cohorts import (
    DATA,
    FRIDMAN,
    as_ct,
    command,
    fitted,
    mapped,
    plate,
    scattered,
    table,
)
from tests.support import needs_shared

RENAL = find_assay("renal-subtype")
LINEAR, CT = ("--scale", "linear"), ("--scale", "ct")


def classify(file, *more, model="published-microarray"):
    return command("classify", RENAL.name, file, "--model", model, *more)


def labels(calls):
    return [call["label"] for call in calls]


def test_the_papers_medians_give_its_four_subtypes_and_show_the_path(tmp_path):
    calls = classify(table(tmp_path / "t.csv", FRIDMAN), *LINEAR)
    assert labels(calls) == list(FRIDMAN)
    assert calls[3]["reason"] == (
        "miR-221/miR-210 2.424 < 9.86 (4.07-fold), then miR-126/miR-31 0.3 < 2.32 (7.73-fold)."
    )
    assert [(e["value"], e["threshold"]) for e in calls[3]["evidence"]] == [
        (2.4242, 9.86),
        (0.3, 2.32),
    ]


@pytest.mark.parametrize(
    ("change", "label"),
    [
        ({"miR-31": 0}, "clear_cell"),
        ({"miR-31": 0, "miR-126": 0}, None),
        ({"miR-31": 100, "miR-126": 232}, "clear_cell"),
        ({"miR-31": "<50"}, None),
        ({"miR-31": -1}, None),
    ],
)
def test_zeros_ties_and_values_that_are_no_measurement(tmp_path, change, label):
    file = table(tmp_path / "t.csv", {"S": FRIDMAN["papillary"] | change})
    assert labels(classify(file, *LINEAR)) == [label]


def test_the_published_tree_takes_no_ct_and_no_unstated_scale(tmp_path):
    file = table(tmp_path / "t.csv", as_ct(FRIDMAN))
    assert "on the ct scale" in classify(file, *CT)[0]["reason"]
    assert "no stated scale" in classify(file)[0]["reason"]


def test_the_published_model_conforms():
    assay = RENAL.bind(RENAL.find_model("published-microarray"))
    check_assay(assay, [(values, label) for label, values in FRIDMAN.items()])


@pytest.mark.parametrize("method", RENAL.methods)
@pytest.mark.parametrize("scale", ["linear", "ct"])
def test_trained_models_conform(tmp_path, method, scale):
    measured = as_ct if scale == "ct" else dict
    cohort = table(tmp_path / "c.csv", measured(scattered(FRIDMAN, 30)))
    model = fitted(
        "train", RENAL.name, cohort, tmp_path / "m", "--scale", scale, "--method", method
    )
    check_assay(RENAL.bind(model), [(values, to) for to, values in measured(FRIDMAN).items()])


@pytest.mark.parametrize("method", RENAL.methods)
def test_a_class_that_the_cohort_lacks_is_never_called(tmp_path, method):
    cohort, out = table(tmp_path / "c.csv", scattered(FRIDMAN, spread=1.5)), tmp_path / "m"
    rows = ("--where", "label=papillary,chromophobe", "--method", method)
    model = fitted("train", RENAL.name, cohort, out, *LINEAR, *rows)
    calls = classify(cohort, *LINEAR, "--option", "confidence=0", model=out)
    assert set(labels(calls)) - {None} == set(model.labels) == {"papillary", "chromophobe"}
    assert any("no oncocytoma" in note for note in model.provenance.notes)


def test_a_ct_that_was_not_detected_is_only_a_bound(tmp_path):
    cohort, out = table(tmp_path / "c.csv", as_ct(scattered(FRIDMAN, spread=2))), tmp_path / "m"
    fitted("train", RENAL.name, cohort, out, *CT)
    clear = as_ct(FRIDMAN)["clear_cell"]
    wells = {"A": clear | {"miR-31": None}, "B": clear | {"miR-31": None, "miR-126": None}}
    (tmp_path / "plate.txt").write_bytes(plate(wells))
    bounded, neither = classify(tmp_path / "plate.txt", model=out)
    assert bounded["label"] == "clear_cell" and "miR-31 was not detected" in bounded["reason"]
    assert neither["label"] is None


def test_paired_runs_carry_the_thresholds_to_qpcr(tmp_path):
    arrays = scattered(FRIDMAN, spread=0.6)
    bias = {"miR-221": 4, "miR-200c": -3, "miR-126": 4}  # so the array's thresholds would fail
    cohort, out = table(tmp_path / "ct.csv", as_ct(arrays, bias)), tmp_path / "m"
    paired = ("--paired", table(tmp_path / "arrays.csv", arrays), "--paired-scale", "linear")
    model = fitted(
        "calibrate",
        RENAL.name,
        cohort,
        out,
        "--model",
        "published-microarray",
        *CT,
        *paired,
        folds=3,
    )
    # The paper's rule: midway, in Ct, between the specimens on either side of the old threshold.
    ratios = [row["miR-221"] / row["miR-210"] for row in arrays.values()]
    nearest = max(r for r in ratios if r < 9.86), min(r for r in ratios if r > 9.86)
    expected = math.sqrt(math.prod(nearest)) / 2 ** bias["miR-221"]
    assert model.parameters["tree"]["threshold"] == pytest.approx(expected, rel=1e-3)
    assert model.provenance.calibrated_from == RENAL.find_model("published-microarray").digest
    assert model.provenance.performance.accuracy > 0.9
    assert "correlation 1.00 over 48 pairs" in model.provenance.notes[2]
    fresh = table(tmp_path / "t.csv", as_ct(FRIDMAN, bias))
    assert labels(classify(fresh, *CT, model=out)) == list(FRIDMAN)


def test_runs_that_disagree_are_not_calibrated(tmp_path):
    arrays = scattered(FRIDMAN)
    inverse = table(tmp_path / "arrays.csv", mapped(arrays, lambda name, x: 1e6 / x))
    more = ("--model", "published-microarray", *CT, "--paired", inverse, "--paired-scale", "linear")
    with pytest.raises(LisbridgeError, match="two runs disagree"):
        fitted(
            "calibrate", RENAL.name, table(tmp_path / "c.csv", as_ct(arrays)), tmp_path / "m", *more
        )


@needs_shared
def test_trained_on_one_half_of_tcga_and_tested_on_the_other(tmp_path):
    train, test = (DATA / "kidney-mirna" / f"tcga_{half}.csv" for half in ("train", "test"))
    truth = [line.split(",")[1] for line in test.read_text().splitlines()[1:]]

    def pairs(*more):
        return list(
            zip(labels(classify(test, *LINEAR, *more, model=tmp_path / "m")), truth, strict=True)
        )

    def right(pairs):
        return sum(label == true for label, true in pairs) / len(pairs)

    fitted("train", RENAL.name, train, tmp_path / "m", *LINEAR)
    assert right(pairs()) >= 0.86
    fitted("train", RENAL.name, train, tmp_path / "m", *LINEAR, "--method", "probabilistic")
    top = pairs("--option", "confidence=0")
    assert right(top) >= 0.91
    assert sum(right([pair for pair in top if pair[1] == kind]) for kind in set(truth)) / 3 >= 0.9
    confident = [pair for pair in pairs() if pair[0] not in (None, "ambiguous")]
    assert len(confident) >= 0.7 * len(truth) and right(confident) >= 0.97
