"""`train` and `calibrate`, and the options of every command that reads a cohort."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from lisbridge.cli import read
from lisbridge.cli.classify import ModelOption, Pairs, Plugin, typed_options
from lisbridge.cli.common import Json, cell, show
from lisbridge.errors import LisbridgeError

if TYPE_CHECKING:
    from lisbridge.assay import Model
    from lisbridge.assay.training import Cohort
    from lisbridge.cohort.train import Recipe

app = typer.Typer()

Files = Annotated[list[Path], typer.Argument(metavar="COHORT...", help="Files, or folders.")]
Label = Annotated[str, typer.Option("--label", help="The column that holds the classes.")]
Where = Annotated[
    list[str] | None, typer.Option("--where", help="Pick rows: COLUMN=A,B or COLUMN!=A,B.")
]
Features = Annotated[
    list[str] | None,
    typer.Option("--features", help="Pick columns: names, globs or a file. !NAME leaves one out."),
]
PatientOption = Annotated[
    str | None, typer.Option("--patient", help="The column that tells patients apart.")
]
Platform = Annotated[str, typer.Option(help="The lab's name for what measured the cohort.")]
Out = Annotated[Path, typer.Option(help="The model file to write.", dir_okay=False)]
Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1, help="The same seed, the same model.")]
Folds = Annotated[int | None, typer.Option(min=0, help="Of cross-validation; 0 skips it.")]
Name = Annotated[str, typer.Option(help="The model's name. By default, platform and method.")]
Credit = Annotated[str, typer.Option(help="Whose data this is.")]
MadeUp = Annotated[bool, typer.Option("--made-up", help="The data is made up: for demos only.")]
Force = Annotated[bool, typer.Option("--force", help="Replace a different file at --out.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to use.")]
PlainText = Annotated[
    bool, typer.Option("--plain-text", help="Allow a remote scheduler without TLS.")
]


@app.command()
def train(
    context: typer.Context,
    plugin: Plugin,
    files: Files,
    label: Label,
    platform: Platform,
    out: Out,
    method: Annotated[str | None, typer.Option(help="By default, the paper's.")] = None,
    option: Pairs = None,
    samples: read.SamplesOption = None,
    where: Where = None,
    features: Features = None,
    patient: PatientOption = None,
    scale: read.ScaleOption = None,
    raw: read.RawOption = False,
    profile: read.ProfileOption = None,
    encoding: read.EncodingOption = "utf-8",
    decimal: read.DecimalOption = None,
    dates: read.DatesOption = None,
    seed: Seed = 0,
    folds: Folds = None,
    name: Name = "",
    credit: Credit = "",
    made_up: MadeUp = False,
    scheduler: Scheduler = None,
    plain_text: PlainText = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Fit a model to a labelled cohort, and cross-validate it."""
    from lisbridge.assay.registry import find_assay
    from lisbridge.assay.training import Training
    from lisbridge.cohort.train import Recipe

    kind = find_assay(plugin)
    (options,) = typed_options(option, kind.training_type)
    training = Training(method or next(iter(kind.methods), "paper"), options, seed)
    finish(Recipe(kind, training), cohort_of(context.params), context.params)


@app.command()
def calibrate(
    context: typer.Context,
    plugin: Plugin,
    files: Files,
    label: Label,
    model: ModelOption,
    platform: Platform,
    out: Out,
    paired: Annotated[
        list[Path] | None, typer.Option(help="The same specimens, run on the model's platform.")
    ] = None,
    paired_scale: Annotated[
        Literal["linear", "log2", "ct", "counts"] | None, typer.Option(help="Of --paired.")
    ] = None,
    option: Pairs = None,
    samples: read.SamplesOption = None,
    where: Where = None,
    features: Features = None,
    patient: PatientOption = None,
    scale: read.ScaleOption = None,
    raw: read.RawOption = False,
    profile: read.ProfileOption = None,
    encoding: read.EncodingOption = "utf-8",
    decimal: read.DecimalOption = None,
    dates: read.DatesOption = None,
    seed: Seed = 0,
    folds: Folds = None,
    name: Name = "",
    credit: Credit = "",
    made_up: MadeUp = False,
    scheduler: Scheduler = None,
    plain_text: PlainText = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Carry a model to the platform that measured a labelled cohort."""
    from lisbridge.assay.registry import find_assay
    from lisbridge.assay.training import Training
    from lisbridge.cohort.load import pair
    from lisbridge.cohort.train import Recipe

    kind = find_assay(plugin)
    running, fitting = typed_options(option, kind.options_type, kind.training_type)
    base = kind.bind(kind.find_model(model), running.model_dump(exclude_unset=True))
    cohort = cohort_of(context.params)
    if paired:
        reading = read.reading_of(scale=paired_scale, encoding=encoding, decimal=decimal)
        cohort = pair(cohort, paired, reading)
    finish(Recipe(kind, Training(base.model.method, fitting, seed), base), cohort, context.params)


def cohort_of(given: dict[str, Any]) -> "Cohort":
    """The cohort that a command's parameters describe."""
    from lisbridge.cohort.load import load_cohort

    reading = ("scale", "raw", "profile", "encoding", "decimal", "dates", "samples")
    cohort = load_cohort(
        [Path(file) for file in given["files"]],
        read.reading_of(**{key: given[key] for key in reading}),
        label=given["label"],
        where=given["where"] or (),
        features=given["features"] or (),
        patient=given["patient"],
    )
    for note in cohort.notes:
        progress(note)
    return cohort


def finish(recipe: "Recipe", cohort: "Cohort", given: dict[str, Any]) -> None:
    from lisbridge.cohort.cluster import cluster
    from lisbridge.cohort.train import make_model, save

    out = Path(given["out"])
    if not out.parent.is_dir():
        raise LisbridgeError(f"--out: there is no folder {out.parent}.")
    if not given["platform"].strip() or given["folds"] == 1:
        raise LisbridgeError("--platform needs a name, and --folds is 0, or 2 or more.")
    details = {key: given[key] for key in ("platform", "name", "credit", "made_up", "folds")}
    with cluster(given["scheduler"], plain_text=given["plain_text"]):
        model = make_model(recipe, cohort, progress=progress, **details)
    save(model, out, replace=given["force"])
    report(model, out, given["as_json"])


def progress(step: str) -> None:
    print(cell(step), file=sys.stderr, flush=True)


def report(model: "Model", out: Path, as_json: bool) -> None:
    from msgspec import to_builtins

    assert model.provenance
    made, measured = model.provenance, model.provenance.performance
    if as_json:
        about = {"name": model.name, "digest": model.digest, "file": out, "labels": model.labels}
        show([about | to_builtins(made)], as_json)
        return
    classes = ", ".join(f"{count} {label}" for label, count in made.classes.items())
    lines = [f"Fitted on {classes}, from {made.patients} patients.", *made.notes]
    if measured:
        lines.append(
            f"{measured.folds}-fold cross-validation: accuracy {measured.accuracy:.1%}, balanced "
            f"{measured.balanced_accuracy:.1%}, no class {measured.no_call_rate:.1%}"
            + (f", calls right {measured.accuracy_of_calls or 0:.1%}" * bool(measured.no_call_rate))
            + ("." if measured.auc is None else f", AUC {measured.auc:.3f}.")
        )
    lines.append(f"Wrote {model.name} to {out}, digest {model.digest}.")
    print("\n".join(map(cell, lines)))
