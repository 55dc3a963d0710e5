"""The options that narrow a listing or a replay."""

from typing import Annotated

import typer

Specimen = Annotated[str, typer.Option(help="Only this specimen.", show_default=False)]
Patient = Annotated[str, typer.Option(help="Only this patient number.", show_default=False)]
Assay = Annotated[str, typer.Option(help="Only this assay.", show_default=False)]
Model = Annotated[str, typer.Option(help="A model's name or digest.", show_default=False)]
Actor = Annotated[str, typer.Option(help="An account or an OS user.", show_default=False)]
Kinds = Annotated[list[str] | None, typer.Option("--kind", help="Kinds of event; repeatable.")]
Since = Annotated[str, typer.Option(help="2027-01-31 or '2027-01-31 14:30', in the lab's zone.")]
Until = Annotated[str, typer.Option(help="Up to and including this.", show_default=False)]
During = Annotated[str, typer.Option(help="2027, 2027-01, today, last-month and the like.")]
