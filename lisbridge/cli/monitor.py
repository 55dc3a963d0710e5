"""Watching an assay in service."""

import typer

app = typer.Typer()
