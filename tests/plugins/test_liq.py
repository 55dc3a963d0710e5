import pytest
from joblib import parallel_config
from lisbridge_liq import training

from lisbridge.assay import Case, LisbridgeError, check_assay, run
from lisbridge.assay.registry import find_assay
from tests.plugins.cohorts import (
    DATA,
    ROUTINE,
    command,
    fitted,
    routine_model,
    scattered,
    table,
    with_units,
)
from tests.support import needs_shared

LIQ = find_assay("liq-ccrcc")
FEW_TREES = ("--option", "trees=40")


@pytest.fixture(scope="module")
def assay(tmp_path_factory):
    return LIQ.bind(routine_model(tmp_path_factory.mktemp("liq")))


def without(values, *names):
    return {name: x for name, x in values.items() if name not in names}


def test_a_trained_forest_conforms(assay):
    check_assay(assay, [(values, label) for label, values in ROUTINE.items()])


def test_a_call_names_what_weighed_most_and_what_was_missing(assay):
    lacking = [Case(without(ROUTINE["other"], *names)) for names in ([], ["Mg"], ["Mg", "PLT"])]
    whole, one, two = run.classify(assay, lacking)
    assert (whole.label, one.label, two.label) == ("other", "other", None)
    assert next(e.name for e in whole.evidence if e.note) in ("U-RBC", "IG#")
    assert "No exact value for Mg: the training median stood in" in one.reason
    assert "2 of the 5 indices have no exact value" in two.reason


def test_a_class_that_hangs_on_a_missing_index_is_ambiguous(assay):
    torn = without(ROUTINE["other"], "U-RBC") | {"IG#": ROUTINE["clear_cell"]["IG#"]}
    (call,) = run.classify(assay, [Case(torn)])
    assert call.label == "ambiguous" and "depends on the true value of U-RBC" in call.reason


@pytest.mark.parametrize("search", [False, True])
def test_growing_keeps_the_few_indices_that_matter(tmp_path, monkeypatch, search):
    monkeypatch.setattr(training, "SEARCHED_TREES", range(20, 41, 20))
    monkeypatch.setattr(training, "SEARCHED_MTRY", range(2, 4))
    noise = {"Na": 140, "K": 4, "ALT": 20}
    centres = {"a": noise | {"PLT": 200, "ALB": 30}, "b": noise | {"PLT": 400, "ALB": 60}}
    cohort = table(tmp_path / "c.csv", scattered(centres, 40, 0.25))
    with parallel_config(backend="sequential"):
        model = fitted(
            "train",
            LIQ.name,
            cohort,
            tmp_path / "m",
            "--option",
            "trees=30",
            "--option",
            f"search={search}",
        )
    assert {index["name"] for index in model.parameters["indices"]} <= {"PLT", "ALB"}
    assert model.parameters["forest"]["trees"] in ((20, 40) if search else (30,))


def test_ranking_inside_the_folds_finds_nothing_in_noise(tmp_path):
    noise = {f"X{n}": 10 for n in range(200)}
    cohort = table(tmp_path / "c.csv", scattered({"a": noise, "b": noise}, 30))
    options = ("--option", "trees=100", "--option", "top=10")
    model = fitted("train", LIQ.name, cohort, tmp_path / "m", *options, folds=5)
    assert model.provenance.performance.auc < 0.65


def test_a_neglected_class_is_reported_and_balancing_finds_it(tmp_path):
    rows = scattered({"common": {"PLT": 200, "K": 4}}, 200, 0.4)
    rows |= scattered({"rare": {"PLT": 280, "K": 4}}, 30, 0.4, seed=1)
    arguments = ("train", LIQ.name, table(tmp_path / "c.csv", rows), tmp_path / "m", *FEW_TREES)
    plain, balanced = (
        fitted(*arguments, "--option", "top=2", "--option", f"balanced={on}", folds=3).provenance
        for on in (False, True)
    )
    assert "balanced=true" in plain.notes[-2] and "of the 30 rare specimens" in plain.notes[-1]
    assert not any("Warning" in note for note in balanced.notes)
    assert balanced.performance.balanced_accuracy > plain.performance.balanced_accuracy


def test_a_made_up_model_runs_only_in_a_demo(tmp_path):
    routine_model(tmp_path, "--made-up")
    file = table(tmp_path / "t.csv", with_units(ROUTINE))
    classify = ("classify", LIQ.name, file, "--model", tmp_path / "routine.json")
    with pytest.raises(LisbridgeError, match="made-up data"):
        command(*classify)
    assert [call["label"] for call in command(*classify, "--demo")] == list(ROUTINE)
    assert not LIQ.shipped_models()


@needs_shared
def test_the_leak_in_the_soochow_workbook_is_reported(tmp_path):
    options = (*FEW_TREES, "--option", "top=18")
    folder = DATA / "blood-urine"
    leaky = fitted(
        "train", LIQ.name, folder / "soochow.xlsx", tmp_path / "m", *options, label="TYPE"
    )
    assert "NEU is missing in 1% of 0 and 50% of 1" in leaky.provenance.notes[-1]
    clean = fitted("train", LIQ.name, folder / "soochow_routine.csv", tmp_path / "m", *options)
    assert not any("missingness" in note for note in clean.provenance.notes)
