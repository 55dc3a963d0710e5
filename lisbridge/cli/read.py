"""`read`, and the options of every command that reads a file."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from lisbridge.cli.common import Json, cell, show
from lisbridge.errors import LisbridgeError

if TYPE_CHECKING:
    from lisbridge.formats.reading import Reading
    from lisbridge.records import ResultSet

app = typer.Typer()

ScaleOption = Annotated[
    Literal["linear", "log2", "ct", "counts"] | None,
    typer.Option("--scale", case_sensitive=False, help="Where the file does not state it."),
]
RawOption = Annotated[bool, typer.Option("--raw", help="The values are not yet normalised.")]
EncodingOption = Annotated[str, typer.Option("--encoding", help="Such as utf-16 or cp1252.")]
ProfileOption = Annotated[
    str | None, typer.Option("--profile", help="An instrument profile: a name or a YAML file.")
]
SamplesOption = Annotated[Path | None, typer.Option("--samples", help="A sample sheet.")]
DecimalOption = Annotated[
    Literal[".", ","] | None, typer.Option("--decimal", help="Where a table leaves it open.")
]
DatesOption = Annotated[
    Literal["day-first", "month-first"] | None,
    typer.Option("--dates", help="Where a table leaves it open."),
]


def reading_of(raw: bool = False, **options: Any) -> "Reading":
    """The options, named as the fields of `Reading`. None leaves the default."""
    import yaml
    from pydantic import ValidationError

    from lisbridge.formats.reading import Reading

    given = {name: value for name, value in options.items() if value is not None}
    try:
        if str(given.get("profile")).endswith((".yaml", ".yml")):
            given["profile"] = yaml.safe_load(Path(given["profile"]).read_bytes())
        return Reading.model_validate({"normalised": not raw, "large_files": True} | given)
    except yaml.YAMLError as error:
        raise LisbridgeError(f"--profile: this is not YAML: {error}") from None
    except ValidationError as error:
        problem = error.errors()[0]
        key, why = " ".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
        raise LisbridgeError(f"--{key}: {why}") from None


def read_file(path: Path, **options: Any) -> list["ResultSet"]:
    """The result sets of a file, or of each file in a folder. Options are as in `reading_of`."""
    from lisbridge.cohort.files import read_files

    return read_files([path], reading_of(**options))


@app.command()
def read(
    file: Annotated[Path, typer.Argument(help="A message, instrument file or table; or a folder.")],
    scale: ScaleOption = None,
    profile: ProfileOption = None,
    encoding: EncodingOption = "utf-8",
    samples: SamplesOption = None,
    decimal: DecimalOption = None,
    dates: DatesOption = None,
    as_json: Json = False,
) -> None:
    """Show what lisbridge sees in a file. Nothing is stored."""
    options: dict[str, Any] = {"scale": scale, "profile": profile, "encoding": encoding}
    options |= {"samples": samples, "decimal": decimal, "dates": dates}
    result_sets = read_file(file, **options)
    if as_json:
        show((row for result_set in result_sets for row in rows(result_set)), as_json)
        return
    if file.is_file():
        print(*map(cell, origin(file, reading_of(**options), result_sets)), sep="\n")
    for result_set in result_sets:
        print(f"\n{cell(title(result_set))}")
        for remark in remarks(result_set):
            print(cell(remark))
        columns = ("code", "sent_code", "value", "text", "unit", "status", "state", "place", "note")
        listed = list(rows(result_set))
        used = [key for key in columns if any(row[key] not in ("", None) for row in listed)]
        show(listed, False, *used, empty="No observations.")


def origin(file: Path, reading: "Reading", result_sets: list["ResultSet"]) -> Iterator[str]:
    from lisbridge.assay.measure import listed
    from lisbridge.cohort.files import contents
    from lisbridge.formats import dispatch, profiles

    data, name = dispatch.unpack(contents(file), file.name, reading.room)
    kind = dispatch.pick(data, name).name
    yield f"Format: {kind}"
    profile = profiles.detect(data, reading) if kind in ("hl7", "astm") else None
    if profile is None:
        yield "Profile: none, so codes are as sent"
        return
    yield f"Profile: {profile.name}" + ("" if profile.tested else " (not tested on a real capture)")
    codes = {o.sent_code or o.code: o for each in result_sets for o in each.observations}
    mapped = [f"{sent} as {o.code}" for sent, o in codes.items() if o.sent_code]
    yield f"Mapped: {listed(mapped, most=100) or 'none'}"
    as_sent = [sent for sent, o in codes.items() if not o.sent_code]
    yield f"Not mapped, so used as sent: {listed(as_sent, most=100) or 'none'}"


def rows(result_set: "ResultSet") -> Iterator[dict[str, Any]]:
    about = {
        "control": result_set.control,
        "patient": str(result_set.patient) if result_set.patient else None,
        "collected": result_set.collected and result_set.collected.isoformat(),
        "scale": result_set.scale,
        "raw": result_set.raw,
        "figures": result_set.figures,
        "failures": result_set.failures,
        "ignored": result_set.ignored,
    }
    own = ("code", "value", "text", "unit", "status", "state", "bound", "place", "note")
    for observation in result_set.observations:
        row = {key: getattr(observation, key) for key in (*own, "sent_code")}
        yield {"specimen": result_set.specimen, **row, **about}


def title(result_set: "ResultSet") -> str:
    parts = [
        f"{'Control' if result_set.control else 'Specimen'} {result_set.specimen}",
        result_set.patient and f"patient {result_set.patient}",
        *(f"order {order.number} {order.code}".strip() for order in result_set.orders),
        result_set.collected and f"collected {result_set.collected:%Y-%m-%d %H:%M}",
        result_set.scale and f"scale {result_set.scale}",
        "raw" if result_set.raw else "",
    ]
    return ", ".join(part for part in parts if part)


def remarks(result_set: "ResultSet") -> Iterator[str]:
    if result_set.figures:
        yield "QC: " + ", ".join(f"{name} {value:g}" for name, value in result_set.figures.items())
    yield from (f"QC failed: {failure}" for failure in result_set.failures)
    if result_set.ignored:
        yield f"Not classified: {result_set.ignored}"
