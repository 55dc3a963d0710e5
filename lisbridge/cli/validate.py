"""`validate`: measure a model, and put that on record."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from lisbridge.cli import read, train
from lisbridge.cli.classify import ModelOption, Pairs, Plugin, bound
from lisbridge.cli.common import CONFIG, Config, Json, acting, cell, show
from lisbridge.errors import LisbridgeError

if TYPE_CHECKING:
    from lisbridge.assay import Assay, Criteria
    from lisbridge.assay.criteria import Validation
    from lisbridge.assay.training import Cohort
    from lisbridge.pipeline.lab import Lab

app = typer.Typer()

Given = dict[str, Any]  # the command's parameters
Several = list[str] | None
Report = Annotated[Path | None, typer.Option(help="The HTML report to write.", dir_okay=False)]
MOST_DOCUMENT_BYTES = 100 << 20


@app.command()
def validate(
    context: typer.Context,
    plugin: Plugin,
    model: ModelOption,
    files: Annotated[list[Path] | None, typer.Argument(metavar="COHORT...")] = None,
    label: Annotated[str | None, typer.Option(help="The column of reference classes.")] = None,
    positive: Annotated[Several, typer.Option(help="A label of the positive class.")] = None,
    negative: Annotated[Several, typer.Option(help="A label of the other class.")] = None,
    renamed: Annotated[
        Several, typer.Option("--map", metavar="LABEL=CLASS", help="What a label stands for.")
    ] = None,
    time: Annotated[str | None, typer.Option(help="The column of follow-up times.")] = None,
    event: Annotated[str | None, typer.Option(help="The column of events: 1 or 0.")] = None,
    covariate: Annotated[Several, typer.Option(help="A column for the Cox model.")] = None,
    split: Annotated[Literal["call", "median"], typer.Option(help="Survival groups.")] = "call",
    against: Annotated[
        Path | None, typer.Option(help="The same specimens, run again or on another platform.")
    ] = None,
    against_model: Annotated[str | None, typer.Option(help="Its model, if another.")] = None,
    against_scale: Annotated[
        Literal["linear", "log2", "ct", "counts"] | None,
        typer.Option(help="Its scale, if another."),
    ] = None,
    learning_curve: Annotated[
        bool, typer.Option("--learning-curve", help="Train 25 times, to see if more cases help.")
    ] = False,
    report: Report = None,
    record: Annotated[bool, typer.Option("--record", help="Store it in the database.")] = False,
    platform: Annotated[str, typer.Option(help="The platform that it is recorded for.")] = "",
    attest: Annotated[
        Path | None, typer.Option(metavar="DOCUMENT", help="Record a validation done elsewhere.")
    ] = None,
    config: Config = CONFIG,
    option: Pairs = None,
    samples: read.SamplesOption = None,
    where: train.Where = None,
    features: train.Features = None,
    patient: train.PatientOption = None,
    scale: read.ScaleOption = None,
    raw: read.RawOption = False,
    profile: read.ProfileOption = None,
    encoding: read.EncodingOption = "utf-8",
    decimal: read.DecimalOption = None,
    dates: read.DatesOption = None,
    as_json: Json = False,
) -> None:
    """Measure a model on a cohort. With --record, exits 1 if it fails the criteria."""
    check(context.params)
    assay = bound(plugin, model, option)
    if not (record or attest):
        measure(assay, assay.criteria, context.params)
        return

    from lisbridge.pipeline.validations import criteria_for, record_validation

    with acting(config) as lab:
        assay = as_configured(lab, assay, platform)
        criteria = criteria_for(lab, assay, platform)
        run = attested if attest else measure
        validation, document = run(assay, criteria, context.params)
        record_validation(lab, assay.model, validation, document)
    verdict = "passed" if validation.passed else "FAILED: this model will not release by itself"
    typer.echo(cell(f"Recorded for {platform} as {verdict}."), err=as_json)
    raise typer.Exit(0 if validation.passed else 1)


def check(given: Given) -> None:
    named = {name for name, value in given.items() if value} - {"split"}
    named |= {"split"} if given["split"] == "median" else set()
    for names, needed in (
        ("record attest", "platform"),
        ("event covariate split", "time"),
        ("time", "event"),
        ("positive negative renamed learning_curve", "label"),
        ("against_model against_scale", "against"),
    ):
        if needed not in named and (used := sorted(named.intersection(names.split()))):
            name = used[0].replace("_", "-").replace("renamed", "map")
            raise LisbridgeError(f"--{name} needs --{needed}.")
    measuring = named & {"label", "time", "report", "against"}
    if (measuring or "attest" not in named) and not (given["files"] and named & {"label", "time"}):
        raise LisbridgeError("Give a cohort, with --label or with --time and --event.")
    check_report(given["report"])


def check_report(report: str | None) -> None:
    """So that a slip cannot write a report over a cohort or a model."""
    if report and Path(report).suffix.lower() not in (".html", ".htm"):
        raise LisbridgeError("--report writes a web page, so its name must end in .html.")
    if report and not Path(report).parent.is_dir():
        raise LisbridgeError(f"--report: there is no folder {Path(report).parent}.")


def as_configured(lab: "Lab", assay: "Assay", platform: str) -> "Assay":
    """The model with the options that the service gives it: a validation is of both."""
    sources = lab.settings.sources
    entries = sorted(
        lab.assays.values(),
        key=lambda entry: all(
            sources[name].platform != platform for name in entry.settings.sources
        ),
    )
    for entry in entries:
        for running in (entry.assay, entry.shadow):
            if running and running.model.digest == assay.model.digest:
                for name in assay.options.model_fields_set:
                    if getattr(assay.options, name) != getattr(running.options, name):
                        raise LisbridgeError(
                            f"--option {name} differs from assays.{entry.name}.options. "
                            "A validation is recorded with the options in the YAML."
                        )
                return running
    return assay


def attested(assay: "Assay", criteria: "Criteria", given: Given) -> tuple["Validation", bytes]:
    """A labelled cohort must pass as well. One with no labels only sets the baseline for drift."""
    from msgspec import structs

    from lisbridge.cohort.baseline import unmeasured

    path = Path(given["attest"])
    if not 0 < path.stat().st_size <= MOST_DOCUMENT_BYTES:
        raise LisbridgeError(f"--attest: {path} is empty, or over {MOST_DOCUMENT_BYTES >> 20} MB.")
    document = path.read_bytes()
    if measuring := given["label"] or given["time"]:
        found = measure(assay, criteria, given)[0]
    else:
        result_sets = cohort_of(given).result_sets if given["files"] else []
        found = unmeasured(assay, given["platform"], result_sets)
    findings = (f"Attested: validated elsewhere, as {path.name} documents", *found.findings)
    found = structs.replace(found, attested=path.name, findings=findings)
    if given["as_json"] and not measuring:
        show([{"model": found.model, "passed": True, "attested": path.name}], as_json=True)
    return found, document


def cohort_of(given: Given) -> "Cohort":
    """Keeps the specimens with no label, which may still have follow-up."""
    from lisbridge.cohort.load import load_cohort
    from lisbridge.cohort.sheets import labels

    reading = ("scale", "raw", "profile", "encoding", "decimal", "dates", "samples")
    named = (given["label"], given["time"], given["event"], *(given["covariate"] or ()))
    cohort = load_cohort(
        [Path(file) for file in given["files"]],
        read.reading_of(**{key: given[key] for key in reading}),
        where=given["where"] or (),
        features=given["features"] or (),
        patient=given["patient"],
        outcomes=list(filter(None, named)),
    )
    if not given["label"]:
        return cohort
    if not any(found := labels(cohort.sheet[given["label"]])):
        raise LisbridgeError(f"No specimen has a {given['label']}.")
    return replace(cohort, labels=found)


def measure(assay: "Assay", criteria: "Criteria", given: Given) -> tuple["Validation", bytes]:
    """Prints the summary and writes the report."""
    from msgspec import json

    from lisbridge.cohort import page, reference, validate, validate_report
    from lisbridge.cohort.survival import FollowUp

    cohort, model = cohort_of(given), assay.model
    positive, negative = given["positive"] or (), given["negative"] or ()
    labels = reference.translate(cohort.labels, model, given["renamed"] or (), positive, negative)
    plan = validate.Plan(
        criteria, reference.sides(model, positive), learning=given["learning_curve"]
    )
    if given["time"]:
        columns = FollowUp(given["time"], given["event"], given["covariate"] or (), given["split"])
        plan = replace(plan, follow_up=columns)
    if given["against"]:
        other = given["against_model"] and bound(
            assay.name, given["against_model"], given["option"]
        )
        options = {key: given[key] for key in ("encoding", "decimal", "dates", "raw")}
        scale = given["against_scale"] or given["scale"]
        runs = read.read_file(Path(given["against"]), scale=scale, **options)
        plan = replace(plan, second=(other or assay, runs))
    cohort = replace(cohort, labels=labels)
    found, validation = validate.validate(assay, cohort, plan, given["platform"], train.progress)

    shown = validate_report.report(found, assay, validation, described(given), cohort.notes)
    document = page.html(shown).encode() if given["report"] or given["record"] else b""
    if given["report"]:
        Path(given["report"]).write_bytes(document)
    if given["as_json"]:
        show([{"model": model.digest} | json.decode(json.encode(found))], as_json=True)
    else:
        print(page.text(shown), end="\n\n")
    return validation, document


def described(given: Given) -> list[tuple[str, str]]:
    """Whatever chose the cases and their reference, so that the report can be made again."""
    names = {"files": "Cohort", "samples": "Sample sheet", "against": "Compared with"}
    rows = [(name, cell(given[key])) for key, name in names.items() if given[key]]
    keys = (
        "where",
        "label",
        "positive",
        "negative",
        "renamed",
        "patient",
        "scale",
        "against_model",
    )
    options = {key: "--" + key.replace("renamed", "map").replace("_", "-") for key in keys}
    return rows + [(name, cell(given[key])) for key, name in options.items() if given[key]]
