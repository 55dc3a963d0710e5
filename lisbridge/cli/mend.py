"""Mending."""

import typer

app = typer.Typer(help="Mend what is unreadable, undeliverable or stuck.")
