"""The options and the output that commands share."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

CONFIG = Path("lisbridge.yaml")
Config = Annotated[Path, typer.Option("--config", help="The lab's YAML file.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON Lines.")]
Reason = Annotated[str, typer.Option(help="Why, for the audit trail.")]


def show(rows: Iterable[Mapping[str, Any]], as_json: bool, *columns: str, empty: str = "") -> None:
    """Prints every key as JSON Lines, or the given columns as a table."""
    if as_json:
        for row in rows:
            print(json.dumps(row, default=str))
        return
    cells = [[cell(row.get(column)) for column in columns] for row in rows]
    if not cells:
        print(empty or "None.")
        return
    cells.insert(0, [column.replace("_", " ").upper() for column in columns])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, list | tuple):
        return "; ".join(map(cell, value))
    text = f"{value:.6g}" if isinstance(value, float) else str(value)
    # A sender's text must not steer the terminal.
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
