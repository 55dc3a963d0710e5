"""`classify`, and the options of every command that runs a plugin."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lisbridge.cli import read
from lisbridge.cli.common import Json, show
from lisbridge.errors import LisbridgeError, suggest

if TYPE_CHECKING:
    from lisbridge.assay import Assay, Options

app = typer.Typer()

Plugin = Annotated[str, typer.Argument(help="A plugin, as `plugins list` names it.")]
ModelOption = Annotated[str, typer.Option("--model", help="A shipped model's name, or a file.")]
Pairs = Annotated[
    list[str] | None, typer.Option("--option", metavar="KEY=VALUE", help="A plugin's own option.")
]


def typed_options(pairs: Sequence[str] | None, *kinds: "type[Options]") -> list["Options"]:
    """An instance of each kind, from the pairs that it knows. A list is JSON or has commas."""
    from pydantic import ValidationError

    given: dict[str, str] = {}
    known = [name for kind in kinds for name in kind.model_fields]
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        if not equals:
            raise LisbridgeError(f"--option {pair}: write it as KEY=VALUE.")
        if (key := key.strip().replace("-", "_")) not in known:
            raise LisbridgeError(f"--option: this command has no '{key}'. {suggest(key, known)}")
        given[key] = text.strip()
    try:
        return [kind.model_validate(fields_of(kind, given)) for kind in kinds]
    except ValidationError as error:
        problem = error.errors()[0]
        key = "".join(f" {part}" for part in problem["loc"][:1])
        raise LisbridgeError(f"--option{key}: {problem['msg']}.") from None
    except json.JSONDecodeError as error:
        raise LisbridgeError(f"--option: {error.doc} is not valid JSON: {error}.") from None


def fields_of(kind: "type[Options]", given: dict[str, str]) -> dict[str, Any]:
    def value(key: str, text: str) -> Any:
        if text.startswith(("[", "{")):
            return json.loads(text)
        several = str(kind.model_fields[key].annotation).startswith(("list[", "tuple[", "set["))
        return [part.strip() for part in text.split(",")] if several else text

    return {key: value(key, text) for key, text in given.items() if key in kind.model_fields}


@app.command()
def classify(
    plugin: Plugin,
    files: Annotated[list[Path], typer.Argument(help="Messages, instrument files or tables.")],
    model: ModelOption,
    option: Pairs = None,
    scale: read.ScaleOption = None,
    raw: read.RawOption = False,
    profile: read.ProfileOption = None,
    encoding: read.EncodingOption = "utf-8",
    samples: read.SamplesOption = None,
    decimal: read.DecimalOption = None,
    dates: read.DatesOption = None,
    demo: Annotated[bool, typer.Option("--demo", help="Allow a model of made-up data.")] = False,
    as_json: Json = False,
) -> None:
    """Make calls for files, with no database and no configuration."""
    from msgspec.structs import asdict

    from lisbridge.cohort.files import read_files
    from lisbridge.cohort.specimens import calls

    assay = bound(plugin, model, option)
    if assay.model.made_up and not demo:
        raise LisbridgeError(f"'{model}' was fitted on made-up data. It runs only with --demo.")
    options: dict[str, Any] = {"scale": scale, "raw": raw, "profile": profile, "dates": dates}
    options |= {"encoding": encoding, "samples": samples, "decimal": decimal}
    result_sets = read_files(files, read.reading_of(**options))
    rows = [
        {"specimen": specimen, **asdict(call), "evidence": list(map(asdict, call.evidence))}
        for specimen, call in calls(assay, result_sets)
    ]
    show(rows, as_json, "specimen", "label", "score", "reason")
    if not as_json:
        marked = ", fitted on made-up data," if assay.model.made_up else ""
        print(f"\n{assay.model.name}{marked} tells apart {', '.join(assay.model.labels)}.")
        print(assay.intended_use)


def bound(plugin: str, model: str, pairs: Sequence[str] | None) -> "Assay":
    from lisbridge.assay.registry import find_assay

    kind = find_assay(plugin)
    (options,) = typed_options(pairs, kind.options_type)
    return kind.bind(kind.find_model(model), options.model_dump(exclude_unset=True))
