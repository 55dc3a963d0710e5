"""Starting out."""

import typer

app = typer.Typer()
