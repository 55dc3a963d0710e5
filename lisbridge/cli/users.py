"""Accounts."""

import typer

app = typer.Typer(help="Accounts and their roles.")
